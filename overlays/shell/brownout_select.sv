// One word of sixteen, registered: the widest multiplexer that takes one slice per bit.
module brownout_select (
    input  logic              clk,
    input  logic [ 3:0]       index,
    input  logic [15:0][31:0] words,
    output logic [31:0]       word
);
  // Written bit by bit, because Yosys then uses the slice's MUXF7 and MUXF8: 4 LUTs in place of 7.
  for (genvar b = 0; b < 32; b++) begin : g_bit
    logic [15:0] column;
    for (genvar w = 0; w < 16; w++) begin : g_word
      assign column[w] = words[w][b];
    end
    always_ff @(posedge clk) word[b] <= column[index];
  end
endmodule
