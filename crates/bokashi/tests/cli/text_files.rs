//! CSV and TSV as people save them, and as they break.

use std::io::{Read, Write};

use super::{Project, USERS, USERS_WEAK};

const CLEAN: &str = "id,mail,born\n007,髙橋①@example.com,1980-04-12\n8,,1992-01-05\n";
const MASKED: &str = "id,mail,born\n007,*****@example.com,1980-04-01\n8,,1992-01-01\n";

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn saved_variants_give_the_clean_result() {
    let variants: [(Vec<u8>, &str); 14] = [
        (CLEAN.replace(',', ", ").into(), ""),
        (format!("番号,メール,誕生日\n{CLEAN}").into(), " --header-row 2"),
        (format!("\u{feff}{CLEAN}").into(), ""),
        (CLEAN.replace('\n', "\r\n").into(), ""),
        (CLEAN.replace('\n', "\r").into(), ""),
        (CLEAN.trim_end().into(), ""),
        (utf16(&CLEAN.replace(',', "\t")), ""),
        (encoding_rs::SHIFT_JIS.encode(CLEAN).0.into(), " --encoding cp932"),
        (format!("sep=;\n{}", CLEAN.replace(',', ";")).into(), ""),
        (format!("顧客一覧,,\nExported,2024-01-05,\n,,\n\n{CLEAN}\n\n").into(), ""),
        (CLEAN.replace("id,mail", " id ,\"mail　\"").into(), ""),
        (CLEAN.replace('\n', ",,\n").into(), ""),
        (CLEAN.replace("\n8", "\n\n  \n8").into(), ""),
        (CLEAN.replace("1980-04-12", "1980年4月12日").replace("1992-01-05", "1992/1/5").into(), ""),
    ];
    for (content, options) in variants {
        let project = Project::new();
        project.write("t.csv", &content).succeeds(&format!("copy t.csv out.csv --tier weak --format csv{options}"));
        assert_eq!(project.read("out.csv"), MASKED, "{}", String::from_utf8_lossy(&content));
    }
}

#[test]
fn unmasked_bytes_and_the_file_s_style_are_kept() {
    let source = "\u{feff}ID;Mail;Note\r\n\"007\";a@\"b;\"\"\r\n;\"\";5\" disk\r\n\"\";;\"x\r\n\"\"y\"\" \"\r\n;;";
    let project = Project::new();
    project.write("t.csv", source).succeeds("copy t.csv out.csv --tier weak");
    assert_eq!(project.read("out.csv"), source.replace("a@\"b", "\"*****@\"\"b\""));
}

#[test]
fn null_and_empty_stay_apart_in_a_single_column_and_across_formats() {
    let project = Project::new();
    project.write("t.csv", "title\nnote\n\n\"\"\n\"\\.\"\na;b\n").succeeds("copy t.csv t.parquet");
    project.succeeds("copy t.parquet t.tsv");
    assert_eq!(project.read("t.tsv"), "note\n\n\"\"\n\"\\.\"\na;b\n");
}

#[test]
fn broken_files_name_the_line_and_cause_but_no_value() {
    let cases: [(&[u8], &str); 16] = [
        (b"secret,090-0000-0000,note\n", "line 1: there is no header"),
        (b"Report,by,secret\nid,mail,note\n1,a,b\n", "line 1: this could be the header"),
        (b"id,mail,note\n1,a,b\nmail,id,tel\nsecret,2,secret\n", "line 3: this is another header"),
        (b"id,mail,note\n1,secret,a\n2,secret,x,secret\n", "line 3: the row has 4 cells and the header has 3"),
        (b"note,id,mail\n\"a\nb\",1,m\n2,secret\n", "line 4: the row has 2 cells"),
        (b"id,mail\n1,secret,x\n2,secret,y\n", "line 2: the row has 3 cells"),
        (b"id,note,mail\n1,\"a,secret\n2,b,secret\n", "line 2: a quote opens here and is never closed"),
        (b"id,note,mail\n1,\"a,secret\n2,\"b\",secret\n", "line 2: a quote opens here and is not closed"),
        (b"\nid,mail, MAIL\n1,secret,secret\n", "line 2: the header has `MAIL` twice"),
        (b"id,mail\n1,a\n2,secret\x8eR\n", "line 3: these bytes are not text"),
        (b"\xff\xfei\0d\0\n\x001\0\n\0\0\xd8a\0", "line 3: these bytes are not text"),
        (b"i\0d\0\n\x001\0", "line 1: these bytes are not text"),
        (b"1,secret@example.com\n2,secret@example.com\n", "line 1: there is no header"),
        (b"", "line 1: there is no header"),
        (b"id,born\n1,secret\n", "line 2: the value of `born` is not a valid date"),
        (b"id,born\n1,01/02/2024\n", "line 2: the value of `born` is ambiguous"),
    ];
    for (content, expected) in cases {
        let run = Project::new().write("t.csv", content).refuses("copy t.csv out.csv", &format!("t.csv: {expected}"));
        assert!(!run.stderr.contains("secret"), "{run:?}");
    }
}

#[test]
fn a_column_without_a_name_is_never_passed_through() {
    Project::new().write("t.csv", "id,mail,\n1,a,secret\n").refuses("copy t.csv out.csv", "no rule covers `column3`");
    let late = format!("id,mail,\n{}1,a,secret\n", "1,a,\n".repeat(100));
    Project::new().write("t.csv", late).refuses("copy t.csv out.csv", "line 102: cell 3 has a value");
}

#[test]
fn a_row_of_data_is_not_promoted_to_header() {
    let project = Project::new();
    project.write("bokashi.yml", "version: 1\ntags: {a: redact}\ncolumns: {t: {'*': a}}");
    project.write("t.csv", "住所\n港区\n中京区;山田様方\n").succeeds("copy t.csv out.csv");
    assert_eq!(project.read("out.csv"), "住所\n***MASKED***\n***MASKED***\n");
}

fn many_rows(mailbox: &str) -> String {
    let rows = (0..40_000).map(|n| format!("{n},{mailbox}@{n}.example,\"line,\n\"\"{n}\"\"\"\n"));
    format!("id,mail,note\n{}", rows.collect::<String>())
}

#[test]
fn order_and_line_numbers_hold_across_chunks() {
    let project = Project::new();
    project.write("t.csv", many_rows("taro")).succeeds("copy t.csv out.csv --tier weak");
    assert!(project.read("out.csv") == many_rows("*****"));
    project.write("t.csv", many_rows("taro") + "1,2\n").refuses("copy t.csv again.csv", "line 80002: the row has 2");
}

#[test]
fn gzip_is_read_in_many_members_and_written_in_one() {
    let gzip = |text: &[u8]| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text).unwrap();
        encoder.finish().unwrap()
    };
    let members: Vec<u8> = many_rows("taro").as_bytes().chunks(500_000).flat_map(gzip).collect();
    let project = Project::new();
    project.write("t.csv.gz", &members).succeeds("copy t.csv.gz out --tier weak");
    let mut text = String::new();
    flate2::read::GzDecoder::new(std::fs::File::open(project.path("out/t.csv.gz")).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    assert!(text == many_rows("*****"));
    project.write("t.csv.gz", &members[..members.len() - 9]).refuses("copy t.csv.gz cut", "t.csv.gz: cannot read");
}

#[test]
fn a_record_has_a_limit() {
    let project = Project::new();
    project
        .write("t.csv", format!("{USERS}1,\"{}\"\n", "x".repeat(3 << 20)))
        .succeeds("copy t.csv out.csv --tier weak");
    assert_eq!(project.read("out.csv"), format!("{USERS_WEAK}1,*****\n"));
    project.write("t.csv", format!("{USERS}1,\"{}", "x".repeat(65 << 20)));
    project.refuses("copy t.csv again.csv", "line 3: the record is longer than the limit of 64 MiB");
}
