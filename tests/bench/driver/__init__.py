"""The benchmark driver. `jobs` lists what is measured; the rest is how."""
