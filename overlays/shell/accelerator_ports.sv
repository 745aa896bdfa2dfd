// An empty accelerator, so that the shell can be linted and sized without Vitis HLS.
`include "accelerator_ports.svh"

/* verilator lint_off DECLFILENAME */
/* verilator lint_off UNDRIVEN */
/* verilator lint_off UNUSEDSIGNAL */
(* blackbox *)
module brownout_accelerator (`BROWNOUT_ACCELERATOR_PORTS);
endmodule
/* verilator lint_on UNUSEDSIGNAL */
/* verilator lint_on UNDRIVEN */
/* verilator lint_on DECLFILENAME */
