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
    let variants: [(Vec<u8>, &str); 16] = [
        (format!("Customer,,Dates\n{CLEAN}").into(), ""),
        (CLEAN.replace("\n8", "\n\u{feff}id,\"Mail\",born\n8").into(), ""),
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
    project.write("bokashi.yml", super::POLICY.replace("email", "{ partial: { first: 3, with: '*' } }"));
    project.write("t.csv", source).succeeds("copy t.csv out.csv --tier weak");
    assert_eq!(project.read("out.csv"), source.replace("a@\"b", "\"a@\"\"*\""));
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
    let cases: [(&[u8], &str); 27] = [
        (b"7,secret@example.com,\nid,mail,note\n1,a@example.com,b\n", "line 1: this could be the header or a row"),
        (b"secret@example.com\nmail\na@example.com\n", "line 1: this could be the header or a row"),
        (
            b"a,b,c,\nsecret,x,y,\nsecret,z,w,\n\nid,mail,note,born\n1,a,b,\n",
            "line 1: this could be the header or a row",
        ),
        (b"id,note\n1,a\nid,mail\n2,secret\n", "line 3: this is another header"),
        (b"id,note\n1,a\n,\nStaff,\nName,Phone\nsecret,secret\n", "line 5: this is another header"),
        (b"id,mail\n1,a\nmail, id\nsecret,2\n", "line 3: this is another header"),
        (b"id,\"note\n1,secret\"\n2,b\n", "line 1: a quote opens here and closes in a later line"),
        (b"id,mail\n1,\"secret\n2,secret\"\n", "line 2: a quote opens here and closes in a later line"),
        (b"```csv\nid,mail\n1,secret\n```\n", "line 1: this is a Markdown code fence"),
        (b"Here it is:\n\n```\nmail\nsecret\n```\n", "line 3: this is a Markdown code fence"),
        (b"\xef\xbb\xbf \r\n\r\n", "line 1: there is no header: the file is empty"),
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
        (b"", "line 1: there is no header: the file is empty"),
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

const ALL_SECRET: &str = "version: 1\ntags: {a: redact}\ncolumns: {t: {'*': a}}";

#[test]
fn a_first_row_without_evidence_is_no_header() {
    let policies = [
        ALL_SECRET,
        "version: 1",
        "version: 1\nunclassified: nullify",
        "version: 1\ntags: {a: redact}\ncolumns: {t: {'z*': a, '*': a}}",
        "version: 1\ntags: {a: redact}\ncolumns: {t: {'*': clear, who: a}}",
        "version: 1\ntags: {a: redact}\ncolumns: {t: {'*': a}, '*': {email: a}}",
    ];
    let files = [
        "Zq Smith,Tokyo\n",
        "Zq Smith,Tokyo\nBob Jones,Osaka\n",
        "zq,tokyo\nbob,osaka\n",
        "Zq Smith\nBob Jones\n",
        "Zq 太郎,営業\n例示 花子,総務\n",
        "Zq Smith,n/a\nBob Jones,42\n",
        "Zq Smith,email\nBob Jones,post\nCy Young,email\n",
    ];
    for (policy, file) in policies.into_iter().flat_map(|policy| files.map(|file| (policy, file))) {
        let project = Project::new();
        let run = project.write("bokashi.yml", policy).write("t.csv", file).refuses("copy t.csv out.csv", "no header");
        assert!(!format!("{run:?}").to_lowercase().contains("zq"), "{run:?}");
    }
}

#[test]
fn a_usual_name_that_fits_a_wildcard_shows_a_header() {
    let policy = "version: 1\ntags: {a: redact}\ncolumns: {'*': {'*name*': a, '*氏名': a, '*': clear}}";
    for header in ["Full Name,Team", "NAME,Favourite colour", "顧客氏名,会員ランク"] {
        let project = Project::new();
        project.write("bokashi.yml", policy).write("t.csv", format!("{header}\nAnn Smith,Blue\n"));
        project.succeeds("copy t.csv out.csv");
        assert_eq!(project.read("out.csv"), format!("{header}\n***MASKED***,Blue\n"));
    }
}

#[test]
fn a_header_shows_by_its_words_or_its_values_or_the_option() {
    let cases = [
        ("Name,City\nAnn,Tokyo\n", ""),
        ("社員名,部署\n見本,営業\n", ""),
        ("Player,Goals\nAnn,3\n", ""),
        ("player,club\nAnn,Leeds\n", ""),
        ("Player,Club\nAnn,Leeds\n", " --header-row 1"),
    ];
    for (file, options) in cases {
        let project = Project::new();
        project.write("bokashi.yml", ALL_SECRET).write("t.csv", file).succeeds(&format!("copy t.csv out.csv{options}"));
        assert_eq!(project.read("out.csv"), format!("{}\n***MASKED***,***MASKED***\n", file.lines().next().unwrap()));
    }
    let project = Project::new();
    project.write("bokashi.yml", "version: 1\nclear: {t: ['*']}").write("t.csv", "Player,Club\nAnn,Leeds\n");
    project.succeeds("copy t.csv out.csv");
}

#[test]
fn headers_match_rules_with_other_spacing() {
    let policy =
        "version: 1\ntags: {a: redact}\ncolumns: {t: {postal_code: a, first_name: a}}\nclear: {t: [userid, '*_id']}";
    let project = Project::new();
    project.write("bokashi.yml", policy).write("t.csv", "User ID,Postal Code,First-Name\n1,100-0001,Ann\n");
    project.succeeds("copy t.csv out.csv");
    assert_eq!(project.read("out.csv"), "User ID,Postal Code,First-Name\n1,***MASKED***,***MASKED***\n");
    project.succeeds("scan t.csv --write");
    assert_eq!(project.read("bokashi.yml"), policy);
    project.write("t.csv", "userid,user id,Tax ID,postal_code\n1,2,3,4\n");
    project.refuses("copy t.csv again.csv", "no rule covers `user id`, `Tax ID`");
}

#[test]
fn stray_quotes_never_join_rows() {
    for (name, separator) in [("t.csv", ","), ("t.tsv", "\t")] {
        for (count, note) in [(2, 0), (2, 1), (2, 2), (100, 0), (100, 1), (100, 2), (30_000, 1)] {
            let row = |cells: [String; 2], text: &str| {
                let mut cells = cells.to_vec();
                cells.insert(note, text.into());
                cells.join(separator) + "\n"
            };
            let text = |n| {
                if n == 1 {
                    "\"big"
                } else if n == count {
                    "5 inch\""
                } else {
                    "plain"
                }
            };
            let rows =
                String::from_iter((0..count + 2).map(|n| row([n.to_string(), format!("u{n}@example.com")], text(n))));
            let project = Project::new();
            project.write(name, row(["id".into(), "mail".into()], "note") + &rows);
            project.refuses(&format!("copy {name} out"), "line 3: a quote opens here and closes in a later line");
        }
    }
}

#[test]
fn another_table_is_found_where_a_chunk_ends() {
    for length in 9..14 {
        let rows = format!("1,{}\n", "x".repeat((256 << 10) - length));
        let file = format!("id,note\n{rows}\nName,Phone\nsecret,secret\n");
        Project::new().write("t.csv", file).refuses("copy t.csv out.csv", "line 4: this is another header");
    }
}

#[test]
fn utf8_is_not_read_as_another_encoding() {
    for (encoding, before) in [("cp932", 1), ("windows-1252", 300_000)] {
        let project = Project::new();
        project.write("t.csv", format!("id,note\n{}2,佐藤\n", "1,ab\n".repeat(before)));
        project.refuses(
            &format!("copy t.csv out.csv --encoding {encoding}"),
            &format!("line {}: this is UTF-8", before + 2),
        );
    }
    Project::new().write("t.csv", USERS).succeeds("copy t.csv out.csv --encoding cp932");
}

#[test]
fn a_header_has_a_limit_and_a_place() {
    let project = Project::new();
    for quote in ["", "\""] {
        project.write("t.csv", format!("id,{quote}{}{quote}\n1,2\n", "x".repeat(1 << 20)));
        project.refuses("copy t.csv out.csv", "line 1: the header does not end within the limit of 1 MiB");
    }
    project.write("t.csv", USERS).refuses("copy t.csv out.csv --header-row 9", "line 9: there is no header: no row");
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
