"""The sandbox's side of stand-ins: the holder that has the objects, and the judge's use of them."""
