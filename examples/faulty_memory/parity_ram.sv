// A design under test: 2,048 words of 15 bits, each stored with a parity bit.
module parity_ram (
    input  logic        clk,
    input  logic        read,
    input  logic        write,
    input  logic [10:0] address,
    input  logic [14:0] write_data,
    output logic [14:0] read_data,
    output logic        error
);
  logic [15:0] stored;

  brownout_faulty_memory #(
      .WIDTH(16),
      .DEPTH(2048)
  ) ram (
      .clk,
      .read,
      .write,
      .address,
      .write_data({^write_data, write_data}),
      .read_data(stored)
  );

  assign read_data = stored[14:0];
  assign error = ^stored;
endmodule
