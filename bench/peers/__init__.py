"""The other attention kernels. Only worker processes import these modules."""
