"""Reading tables: rules -> grids -> cells -> text, and writing that as a spreadsheet."""
