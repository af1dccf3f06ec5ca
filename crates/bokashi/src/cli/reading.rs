//! The options of every command that reads text files.

use bokashi_connector::{Encoding, ReadOptions};
use bokashi_mask::{DateOrder, DecimalMark};
use clap::{Args, ValueEnum};

#[derive(Args)]
#[command(next_help_heading = "Reading text files")]
pub struct Reading {
    /// The encoding of files that have no byte-order mark, such as cp932 [default: utf-8]
    #[arg(long, value_name = "NAME")]
    encoding: Option<Encoding>,
    /// The line (or xlsx row) that holds the column names [default: detected]
    #[arg(long, value_name = "N")]
    header_row: Option<std::num::NonZeroUsize>,
    /// How to read a date such as 01/02/2024
    #[arg(long, value_name = "ORDER")]
    date_order: Option<Order>,
    /// How to read a number such as 1,234
    #[arg(long, value_name = "MARK")]
    decimal_mark: Option<Mark>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Order {
    Dmy,
    Mdy,
}

#[derive(Clone, Copy, ValueEnum)]
enum Mark {
    Point,
    Comma,
}

impl Reading {
    pub fn options(&self) -> ReadOptions {
        ReadOptions {
            encoding: self.encoding,
            header_row: self.header_row.map(usize::from),
            date_order: self.date_order.map(|order| match order {
                Order::Dmy => DateOrder::DayFirst,
                Order::Mdy => DateOrder::MonthFirst,
            }),
            decimal_mark: self.decimal_mark.map(|mark| match mark {
                Mark::Point => DecimalMark::Point,
                Mark::Comma => DecimalMark::Comma,
            }),
        }
    }
}
