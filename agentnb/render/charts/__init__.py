"""Plotly and Vega-Lite specs, as outputs that cannot make a browser fetch or run anything."""
