brownout_float_core.sv
float_core_dpi.cpp
../../hls/float_mode.hpp
