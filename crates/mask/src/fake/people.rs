//! A table of made-up people. A row depends only on the seed and its number.

use std::fmt::Write;
use std::ops::Range;

use chrono::{Datelike, NaiveDate};

use super::recipes::{BIRTH, GIVEN, kinds};
use super::{Draw, Person, Recipe, birthday};
use crate::value::date_of;
use crate::{Cells, Type};

/// These have no place in a mask.
const OWN_KINDS: [&str; 6] = ["id", "age", "ja.gender", "en.gender", "blood_type", "card_expiry"];

pub struct People {
    columns: Vec<Column>,
    seed: u64,
    today: NaiveDate,
}

enum Column {
    Made(Recipe),
    Id,
    Age,
    Gender([&'static str; 2]),
    BloodType,
    CardExpiry,
}

struct Row(u64);

/// SplitMix64's mixer, which is one to one.
fn mixed(state: u64) -> u64 {
    let state = (state ^ (state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let state = (state ^ (state >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    state ^ (state >> 31)
}

impl Person for Row {
    fn draw(&self, name: Draw) -> u64 {
        mixed(name.bytes().fold(self.0, |state, byte| state.wrapping_mul(0x100_0000_01b3) ^ u64::from(byte))) >> 4
    }

    fn token(&self) -> u128 {
        u128::from(self.0) << 64 | u128::from(mixed(self.0))
    }

    fn length(&self) -> usize {
        (self.draw("length") % 200) as usize
    }
}

impl People {
    pub fn kinds() -> Vec<String> {
        kinds().into_iter().chain(OWN_KINDS.map(String::from)).collect()
    }

    /// Ages and expiry dates are as of `today`. The error is a kind that does not exist.
    pub fn new<'k>(kinds: impl Iterator<Item = &'k str>, seed: u64, today: NaiveDate) -> Result<People, &'k str> {
        let column = |kind: &'k str| match kind {
            "id" => Ok(Column::Id),
            "age" => Ok(Column::Age),
            "ja.gender" => Ok(Column::Gender(["男", "女"])),
            "en.gender" => Ok(Column::Gender(["male", "female"])),
            "blood_type" => Ok(Column::BloodType),
            "card_expiry" => Ok(Column::CardExpiry),
            _ => Recipe::of(kind).map(Column::Made).ok_or(kind),
        };
        Ok(People { columns: kinds.map(column).collect::<Result<_, _>>()?, seed: mixed(!seed), today })
    }

    pub fn types(&self) -> Vec<Type> {
        let type_of = |column: &Column| match column {
            Column::Id => Type::BIGINT,
            Column::Age => Type::INTEGER,
            Column::Made(recipe) if recipe.is_date() => Type::Date,
            _ => Type::TEXT,
        };
        self.columns.iter().map(type_of).collect()
    }

    /// By column.
    pub fn rows(&self, numbers: Range<u64>) -> Vec<Cells> {
        let count = (numbers.end - numbers.start) as usize;
        let cells_of = |column| {
            let mut cells = Cells::with_capacity(count, count * 16);
            numbers.clone().for_each(|number| cells.push_with(|out| self.write(column, number, out)));
            cells
        };
        self.columns.iter().map(cells_of).collect()
    }

    fn write(&self, column: &Column, number: u64, out: &mut String) {
        let row = Row(mixed(self.seed.wrapping_add(number)));
        let _ = match column {
            Column::Made(recipe) => return recipe.write(&row, out),
            Column::Id => write!(out, "{}", number + 1),
            Column::Age => {
                let age = date_of(birthday(row.draw(BIRTH))).and_then(|born| self.today.years_since(born));
                write!(out, "{}", age.unwrap_or(0))
            }
            Column::Gender(words) => out.write_str(words[(row.draw(GIVEN) % 2) as usize]),
            // In Japan's proportions.
            Column::BloodType => {
                out.write_str(["A", "A", "A", "A", "O", "O", "O", "B", "B", "AB"][(row.draw("blood") % 10) as usize])
            }
            Column::CardExpiry => {
                let (month, years) = (row.draw("month") % 12 + 1, (row.draw("year") % 5 + 1) as i32);
                write!(out, "{month:02}/{:02}", (self.today.year() + years).rem_euclid(100))
            }
        };
    }
}
