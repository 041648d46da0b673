//! Builds text from a stream of characters and marks, which is how RTF and `.doc` files store it.
//!
//! A table there is a run of paragraphs. A mark ends each cell and each row, and each row gives the edges of its cells.

use std::mem;

use super::{
    markdown::{Blocks, Line, Role},
    table::Table,
};

/// Cells whose edges are closer than this many twentieths of a point are in the same column.
const EDGE_TOLERANCE: i32 = 60;

#[derive(Default)]
pub struct Story {
    pub line: Line,
    /// The text boxes and footnotes that are written after the current paragraph.
    pub attached: Blocks,
    blocks: Blocks,
    cell: Blocks,
    row: Vec<String>,
    rows: Vec<Vec<(String, CellShape)>>,
}

#[derive(Clone, Copy, Default)]
pub struct CellShape {
    pub right_edge: i32,
    pub is_merged_with_above: bool,
}

impl Story {
    pub fn end_paragraph(&mut self, role: Role, is_in_table: bool) {
        if !is_in_table {
            self.end_table();
        }
        let blocks = if is_in_table { &mut self.cell } else { &mut self.blocks };
        blocks.push_paragraph(&self.line.take(), role);
        blocks.push(&mem::take(&mut self.attached).finish());
    }

    pub fn end_cell(&mut self, role: Role) {
        self.end_paragraph(role, true);
        self.row.push(mem::take(&mut self.cell).finish());
    }

    /// Markdown has no table within a table, so each of its rows becomes one line.
    pub fn end_nested_cell(&mut self) {
        self.line.push_markdown(" | ");
    }

    pub fn end_row(&mut self, shapes: &[CellShape]) {
        let shapes = shapes.iter().copied().chain(std::iter::repeat(CellShape::default()));
        self.rows.push(self.row.drain(..).zip(shapes).collect());
    }

    pub fn finish(mut self) -> String {
        self.end_paragraph(Role::default(), false);
        self.blocks.finish()
    }

    fn end_table(&mut self) {
        if !self.row.is_empty() {
            self.end_row(&[]);
        }
        let mut edges: Vec<i32> = self.rows.iter().flatten().map(|(_, shape)| shape.right_edge).collect();
        edges.sort_unstable();
        edges.dedup_by(|next, kept| next.saturating_sub(*kept) < EDGE_TOLERANCE);
        let mut table = Table::default();
        for row in self.rows.drain(..) {
            table.start_row();
            let mut column = 0;
            for (text, shape) in row {
                let span = edges.partition_point(|&edge| edge <= shape.right_edge).saturating_sub(column).max(1);
                if shape.is_merged_with_above {
                    table.push_merged(span)
                } else {
                    table.push(&text, span, 1)
                }
                column += span;
            }
        }
        self.blocks.push(&table.finish());
        // A paragraph that claims to be in a table may never get the end of its cell.
        self.blocks.push(&mem::take(&mut self.cell).finish());
    }
}
