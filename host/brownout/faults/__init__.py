"""Fault maps, and the placement of logical addresses in the BRAMs that they describe."""
