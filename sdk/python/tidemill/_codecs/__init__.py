"""How values become bytes: as keys, in flight, in storage, from sources and to sinks."""
