"""The programs of examples/further, which look for cliffs. Laid out as bench/twelve is."""
