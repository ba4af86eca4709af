"""Doubts about a result that come from comparing it with its inputs. They need no sandbox and no model."""
