"""Reading any model's scores from a table, an NPZ file or MMPretrain's predictions."""
