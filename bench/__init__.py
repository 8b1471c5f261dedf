"""Foveal's benchmark against other attention kernels. Run it as `python -m bench`."""
