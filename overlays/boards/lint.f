-F ../shell/shell.f
../shell/brownout_bram.sv
../shell/accelerator_ports.sv
-F board.f
-F top.f
vendor_ports.sv
