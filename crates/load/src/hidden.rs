//! What a workbook hides from the person who loads it. The library that reads its cells does not tell hidden rows.

use std::collections::BTreeSet;
use std::error::Error;
use std::io::BufReader;

use bokashi_files::SourceFile;
use bokashi_policy::{Code, Problem};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use zip::ZipArchive;

type Read<T> = Result<T, Box<dyn Error>>;

pub(super) struct Visibility {
    pub sheet: String,
    pub is_hidden: bool,
    /// From 1. A filter hides rows in the same way.
    pub hidden_rows: BTreeSet<usize>,
}

/// For each sheet.
pub(super) fn visibility(file: &SourceFile) -> Result<Vec<Visibility>, Problem> {
    // The parser's messages can quote a cell.
    file.storage.checked(read(file).map_err(|_| {
        Code::MalformedFile
            .error(format!("{}: cannot read the file: a sheet is damaged", file.path.display()))
            .help("export it again")
    }))
}

fn read(file: &SourceFile) -> Read<Vec<Visibility>> {
    let mut archive = ZipArchive::new(file.open()?)?;
    let is_workbook = |[_, kind, _]: &[String; 3]| kind.ends_with("/officeDocument");
    let workbook = links(&mut archive, "")?.into_iter().find(is_workbook).map(|[_, _, part]| part);
    let workbook = workbook.ok_or("it has no workbook")?;
    let (links, mut sheets) = (links(&mut archive, &workbook)?, Vec::new());
    for [sheet, state, id] in elements(&mut archive, &workbook, "sheet", ["name", "state", "id"])? {
        let [_, _, part] = links.iter().find(|[link, ..]| *link == id).ok_or("a sheet has no part")?;
        let (mut hidden_rows, mut row) = (BTreeSet::new(), 0usize);
        for [number, hidden, height] in elements(&mut archive, part, "row", ["r", "hidden", "ht"])? {
            row = number.parse().unwrap_or(row.saturating_add(1));
            hidden_rows.extend((["1", "true"].contains(&&*hidden) || height.parse() == Ok(0.0)).then_some(row));
        }
        sheets.push(Visibility { sheet, is_hidden: ["hidden", "veryHidden"].contains(&&*state), hidden_rows });
    }
    Ok(sheets)
}

/// The id, the kind and the full name of each part that a part links to.
fn links(archive: &mut ZipArchive<bokashi_files::Reader>, part: &str) -> Read<Vec<[String; 3]>> {
    let (folder, name) = part.split_at(part.rfind('/').map_or(0, |at| at + 1));
    let links = elements(archive, &format!("{folder}_rels/{name}.rels"), "Relationship", ["Id", "Type", "Target"])?;
    let full = |target: &str| target.strip_prefix('/').map_or_else(|| format!("{folder}{target}"), String::from);
    Ok(links.into_iter().map(|[id, kind, target]| [id, kind, full(&target)]).collect())
}

/// These attributes of each such element. One that is missing is empty.
fn elements<const N: usize>(
    archive: &mut ZipArchive<bokashi_files::Reader>,
    part: &str,
    element: &str,
    names: [&str; N],
) -> Read<Vec<[String; N]>> {
    let is_it = |name: &str| name.replace('\\', "/").eq_ignore_ascii_case(part);
    let index = archive.file_names().position(|name| name.is_ok_and(|name| is_it(&name))).ok_or("a part is missing")?;
    let mut reader = Reader::from_reader(BufReader::new(archive.by_index(index)?));
    let (mut found, mut buffer) = (Vec::new(), Vec::new());
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(tag) | Event::Empty(tag) if tag.local_name().as_ref() == element => {
                found.push(attributes(&tag, names)?);
            }
            Event::Eof => return Ok(found),
            _ => {}
        }
    }
}

fn attributes<const N: usize>(tag: &BytesStart, names: [&str; N]) -> Read<[String; N]> {
    let mut values = [const { String::new() }; N];
    for attribute in tag.attributes() {
        let attribute = attribute?;
        if let Some(at) = names.iter().position(|name| attribute.key.local_name().as_ref() == *name) {
            values[at] = attribute.normalized_value(XmlVersion::Implicit1_0)?.into();
        }
    }
    Ok(values)
}
