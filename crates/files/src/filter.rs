//! Which of one file's rows a subset keeps.

use bokashi_connector::copy::RowFilter;
use bokashi_mask::Cells;

/// Where a file has one of its table's columns.
#[derive(Clone)]
pub(crate) enum FileColumn {
    At(usize),
    /// A folder's name gives it for all the rows, or the file lacks it.
    Constant(Option<String>),
}

#[derive(Clone)]
pub(crate) struct FileFilter {
    filter: RowFilter,
    inputs: Vec<FileColumn>,
}

impl FileColumn {
    pub fn position(&self) -> Option<usize> {
        if let FileColumn::At(at) = self { Some(*at) } else { None }
    }

    /// `own` has the cells of those among `columns` that are in the file, in order.
    pub fn gather(columns: &[FileColumn], own: Vec<Cells>, rows: usize) -> Vec<Cells> {
        let mut own = own.into_iter();
        let cells = |column: &FileColumn| match column {
            FileColumn::At(_) => own.next().unwrap_or_default(),
            FileColumn::Constant(value) => std::iter::repeat_n(value.as_deref(), rows).collect(),
        };
        columns.iter().map(cells).collect()
    }
}

impl FileFilter {
    pub fn new(filter: &RowFilter) -> FileFilter {
        FileFilter { filter: filter.clone(), inputs: filter.columns.iter().copied().map(FileColumn::At).collect() }
    }

    /// For one of the table's files.
    pub fn in_part(&self, locate: impl Fn(usize) -> FileColumn) -> FileFilter {
        FileFilter { filter: self.filter.clone(), inputs: self.filter.columns.iter().copied().map(locate).collect() }
    }

    /// The file's columns that it needs.
    pub fn columns(&self) -> Vec<usize> {
        self.inputs.iter().filter_map(FileColumn::position).collect()
    }

    /// Takes the cells of those.
    pub fn keeps(&self, own: Vec<Cells>, rows: usize) -> Vec<bool> {
        self.filter.keeps(&FileColumn::gather(&self.inputs, own, rows))
    }
}
