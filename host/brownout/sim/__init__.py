"""Simulation of the RTL with cocotb and Verilator, and faulty memories for users' own benches."""
