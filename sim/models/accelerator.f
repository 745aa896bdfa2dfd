brownout_accelerator.sv
accelerator_dpi.cpp
../../hls/accelerator.cpp
