// SQL that reads a typed value from a cell, as bokashi reads a local file. A reader has steps, each an
// expression over the step before, and the causes for which a cell is not a value.
const NARROW = numbered(94, (at) => String.fromCharCode(0x20 + at)).join("");
const WIDE = numbered(94, (at) => String.fromCharCode(0xff00 + at)).join("");
const MONTHS = "january february march april may june july august september october november december".split(" ");
const ERAS = {
  令和: 2018,
  r: 2018,
  平成: 1988,
  h: 1988,
  昭和: 1925,
  s: 1925,
  大正: 1911,
  t: 1911,
  明治: 1867,
  m: 1867,
};
const CLOCK = "HH24:MI:SS.FF9";
// Unicode's, where TRIM by itself knows only U+0020.
const SPACES =
  " \t\n\v\f\r\u0085\u00a0\u1680\u2028\u2029\u202f\u205f\u3000" +
  numbered(11, (at) => String.fromCharCode(0x1fff + at)).join("");

const SPREADSHEETS_FAULT =
  "it is a spreadsheet's error, or a number that one has rounded; type it again, in a cell that is formatted as text";
const IF_ROUND = "round it, or list the column under may_round";

const stripped = (text, others = "") => `trim(${text}, ${literal(SPACES + others)})`;

// Exports write `="007"` to keep the zeros. Spaces around a key would make a second row.
function cleaned(cell, isKey) {
  const text = replaced(cell, '^="([^"]*)"$', "\\1");
  return `nullif(${isKey ? stripped(text) : text}, '')`;
}

function isSpreadsheetsFault(cell, type) {
  const errors = "#(N/A|NAME[?]|(REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC)!)";
  const shortened = "[1-9]([.,][0-9]{1,5}E[+][0-9]{2}|E[+](1[1-9]|[2-9][0-9])|[.,][0-9]{6,14}E[+](1[5-9]|[2-9][0-9]))";
  return like(stripped(cell), /^(FLOAT|NUMBER)/.test(type) ? errors : `${errors}|-?${shortened}`);
}

// The readers mark off the parts of a date with `#`, so no cell may bring its own.
function plain(cell) {
  const [from, to] = ["#" + WIDE + "\u3000\u00a0\u202f\t￥−‐–ー’", "!" + NARROW.replace("#", "!") + "    ¥----'"];
  return `lower(trim(translate(${cell}, ${literal(from)}, ${literal(to)})))`;
}

const part = (text, at) => `split_part(${text}, '#', ${at})`;
const whole = (text) => `try_to_decimal(${text}, 38, 0)`;
const padded = (number, width) => `lpad(cast(${number} as varchar), ${width}, '0')`;
const choice = (subject, pairs, otherwise) =>
  `case ${subject} ${pairs.map(([when, then]) => `when ${when} then ${then}`).join(" ")} else ${otherwise} end`;

function ownSpelling(format) {
  const fields = format.match(/Y+|MM|DD/g);
  const groups = ["Y", "M", "D"].map((letter) => `#\\${fields.findIndex((it) => it[0] === letter) + 1}`);
  const digits = (field) => `([0-9]{${field[0] === "Y" ? field.length : "1,2"}})`;
  return [
    format.replace(/\./g, "[.]").replace(/Y+|MM|DD/g, digits),
    (fields.includes("YY") ? "y" : "") + groups.join(""),
  ];
}

// Gives `#era#year#month#day#time`. The era is `?` where day and month may be either way round, and `y` for a short year.
function dateParts(text, format) {
  const order = format && format[0];
  const [four, two, name] = ["([0-9]{4})", "([0-9]{1,2})", "([a-z]{3,9})"];
  const spellings = [
    ...(format ? [ownSpelling(format)] : []),
    [`${four} ?[-/.年] ?${two} ?[-/.月] ?${two} ?日?`, "#\\1#\\2#\\3"],
    [`${four}([0-9]{2})([0-9]{2})`, "#\\1#\\2#\\3"],
    [`(${Object.keys(ERAS).join("|")}) ?${two}[-/.年]${two}[-/.月]${two}日?`, "\\1#\\2#\\3#\\4"],
    [`${two}[.] ?${two}[.] ?${four}`, "#\\3#\\2#\\1"],
    [`${two}[-/]${two}[-/]${four}`, { D: "#\\3#\\2#\\1", M: "#\\3#\\1#\\2" }[order] || "?#\\3#\\1#\\2"],
    [`${two}(st|nd|rd|th)?[- ]${name}[.]?,?[- ]${four}`, "#\\4#\\3#\\1"],
    [`${name}[.]? ${two}(st|nd|rd|th)?,? ${four}`, "#\\4#\\1#\\2"],
  ];
  const weekdays = "^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,? | ?[(][月火水木金土日][)]";
  const respell = (sql, [date, parts]) =>
    replaced(sql, `^${date}((t|,? +)(.+))?$`, `#${parts}#\\${date.split("(").length + 2}`);
  return spellings.reduce(respell, `replace(${replaced(text, weekdays, "")}, '元', '1')`);
}

const isAmbiguous = (parts) => {
  const [a, b] = [whole(part(parts, 4)), whole(part(parts, 5))];
  return `${part(parts, 2)} = '?' and ${a} <> ${b} and greatest(${a}, ${b}) <= 12`;
};

function dateText(parts) {
  const [era, year, month, day] = [2, 3, 4, 5].map((at) => part(parts, at));
  const starts = Object.entries({ ...ERAS, y: `iff(${whole(year)} < 70, 2000, 1900)` });
  const start = choice(
    era,
    starts.map(([name, before]) => [literal(name), before]),
    0,
  );
  const names = MONTHS.flatMap((name, at) => [name, name.slice(0, 3)].map((it) => [literal(it), at + 1]));
  const [a, b] = [choice(month, names, whole(month)), whole(day)];
  const ordered = (pick, given) => `case when ${era} = '?' then ${pick}(${whole(month)}, ${b}) else ${given} end`;
  const fields = [
    padded(`${whole(year)} + ${start}`, 4),
    padded(ordered("least", a), 2),
    padded(ordered("greatest", b), 2),
  ];
  return fields.join(" || '-' || ");
}

// Gives `#hour#minute#second#fraction#half#zone`.
function timeParts(text) {
  const clock = "([0-9]{1,2})[:時]([0-9]{1,2})([:分]([0-9]{1,2})([.,]([0-9]{1,9}))?秒?|分)?";
  const zone = "(z|utc|gmt|jst|[-+][01][0-9]|[-+][01][0-9]:?[0-5][0-9])?";
  return replaced(text, `^${clock} ?(am|pm)? ?${zone}$`, "#\\1#\\2#\\4#\\6#\\7#\\8");
}

// NULL unless the parts are a time of day.
function timeText(parts) {
  const [hour, half] = [whole(part(parts, 2)), part(parts, 6)];
  const [minute, second] = [3, 4].map((at) => `lpad(${part(parts, at)}, 2, '0')`);
  const hours = `case when ${half} = '' and ${hour} < 24 then ${hour} when ${hour} <= 12 then mod(${hour}, 12) + iff(${half} = 'pm', 12, 0) end`;
  return `${padded(hours, 2)} || ':' || ${minute} || ':' || ${second} || '.' || rpad(${part(parts, 5)}, 9, '0')`;
}

function zoneText(parts) {
  const zone = part(parts, 7);
  const offset = `substr(${zone}, 1, 3) || ':' || rpad(replace(substr(${zone}, 4), ':', ''), 2, '0')`;
  return `case when ${zone} = 'jst' then '+09:00' when ${zone} in ('z', 'utc', 'gmt') then '+00:00' else ${offset} end`;
}

// `places` are those of the seconds that the column keeps. Without them, anything may be dropped.
function timeLoss(family, parts, places) {
  if (places === undefined) return [];
  return family === "DATE"
    ? [[`${timeText(parts)} <> '00:00:00.000000000'`, `it has a time of day, which the column would drop; ${IF_ROUND}`]]
    : [[like(part(parts, 5), `[0-9]{${places}}0*[1-9].*`), `it has more digits than the column keeps; ${IF_ROUND}`]];
}

function atZone(wallClock, zone) {
  const inUtc = `to_varchar(convert_timezone(${literal(zone)}, 'UTC', ${wallClock}), 'YYYY-MM-DD ${CLOCK}')`;
  return `convert_timezone(${literal(zone)}, try_to_timestamp_tz(${inUtc} || ' +00:00', 'YYYY-MM-DD ${CLOCK} TZH:TZM'))`;
}

function momentReader(family, format, places) {
  const isZoned = family === "TIMESTAMP_TZ" || family === "TIMESTAMP_LTZ";
  const convert = (date, time) => {
    const text = `${dateText(date)} || ' ' || ${timeText(time)}`;
    const inZone = (kind) => `try_to_timestamp_${kind}(${text}, 'YYYY-MM-DD ${CLOCK}')`;
    const local = isZoned && plan.timezone ? atZone(inZone("ntz"), plan.timezone) : inZone(isZoned ? "tz" : "ntz");
    const zoned = `try_to_timestamp_tz(${text} || ' ' || ${zoneText(time)}, 'YYYY-MM-DD ${CLOCK} TZH:TZM')`;
    // A time without a zone is in the load's, or else the session's. Dropping a zone would change the moment.
    return `case when ${part(time, 7)} = '' then ${local} else ${isZoned ? zoned : "null"} end`;
  };
  return {
    steps: [
      (cell) => dateParts(plain(cell), format),
      (_, date) => timeParts(`coalesce(nullif(${part(date, 6)}, ''), '0:0')`),
      (_, date, time) => convert(date, time),
    ],
    causes: (cell, date, time, moment) => [
      [
        `${moment} is null and ${like(plain(cell), "[0-9]{4,5}([.][0-9]*)?")}`,
        "it is a number, as a spreadsheet stores a date; format the column as dates, and save the file again",
      ],
      [isAmbiguous(date), "the date could be day first or month first; give the load a date_format"],
      [`${moment} is null`, family === "DATE" ? "it is not a date" : "it is not a date and time"],
      ...timeLoss(family, time, places),
    ],
  };
}

const timeReader = (places) => ({
  steps: [
    (cell) => timeParts(plain(cell)),
    (_, time) => `case when ${part(time, 7)} = '' then try_to_time(${timeText(time)}, '${CLOCK}') end`,
  ],
  causes: (_, parts, time) => [[`${time} is null`, "it is not a time"], ...timeLoss("TIME", parts, places)],
});

// A spreadsheet writes a number of 12 digits or more with an exponent, and has then rounded it.
function isShortened(number) {
  const exponent = whole(`split_part(${number}, 'e', 2)`);
  return `${exponent} >= 11 and length(split_part(split_part(${number}, 'e', 1), '.', 2)) < ${exponent}`;
}

function losesDigits(sizes, number, result) {
  if (!sizes) return `${like(number, "-?[0-9]{15,36}[1-9]")} and ${whole(number)} <> cast(iff(abs(${result}) < 1e37, ${result}, 0) as number(38, 0))`;
  const hasMore = like(number, `.*[.][0-9]{${sizes[1]}}0*[1-9].*`);
  return `iff(contains(${number}, 'e'), try_to_double(${number}) <> cast(${result} as float), ${hasMore})`;
}

function numberReader(sizes, mark, mayRound) {
  const trimmed = (text) => `trim(${text}, '¥円$€£ ')`;
  const signed = (cell) => replaced(trimmed(plain(cell)), "^[-▲△](.*)$|^(.*)-$|^[(](.*)[)]$", "#\\1\\2\\3");
  const grouped = (group, point) => `[1-9][0-9]{0,2}([${group} '][0-9]{3})+([${point}][0-9]*)?`;
  const ungrouped = (text, group) => `replace(${replaced(text, `[${group} ']`, "")}, ',', '.')`;
  const marks = mark === "comma" ? [".,", ",."] : [",.", ".,"];
  const bare = "([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[-+]?[0-9]+)?" + (sizes ? "" : "|nan|inf|infinity");
  const digits = (text) => {
    const [own, other] = marks.map(([group, point]) => [like(text, grouped(group, point)), ungrouped(text, group)]);
    // Only for the likes of 1.234 does the load's mark decide.
    return choice("", [own, [like(text, bare), `replace(${text}, ',', '.')`], other], "null");
  };
  const convert = (text) => (sizes ? `try_to_decimal(${text}, ${sizes.join(", ")})` : `try_to_double(${text})`);
  return {
    steps: [
      signed,
      (_, text) => trimmed(replaced(text, "^[#+]", "")),
      (_, text, unsigned) => `iff(substr(${text}, 1, 1) = '#', '-', '') || ${digits(unsigned)}`,
      (_, text, unsigned, number) => convert(number),
    ],
    causes: (_, text, unsigned, number, result) => [
      [`${number} is null`, "it is not a number"],
      [sizes ? isShortened(number) : "false", SPREADSHEETS_FAULT],
      [mayRound ? "false" : losesDigits(sizes, number, result), `it has more digits than the column keeps; ${IF_ROUND}`],
      [`${result} is null`, "the number is out of the column's range"],
    ],
    mark: (_, text, unsigned) =>
      `case when ${like(unsigned, "[1-9][0-9]{0,2}[.,][0-9]{3}")} then 'either' when ${like(unsigned, "[^,]*,[0-9]+")} then 'comma' end`,
  };
}

const simpleReader = (read, cause) => ({ steps: [read], causes: (_, result) => [[`${result} is null`, cause]] });

// Nothing for a type that no file can fill.
function readerOf(type, { dateFormat, decimalMark }, mayRound) {
  const [, family, inner] = /^(\w+)(?:\((.*?)\))?/.exec(type);
  const sizes = inner ? inner.split(",").map(Number) : [];
  if (sizes.some(Number.isNaN)) return undefined;
  const places = mayRound ? undefined : [...sizes, 9][0];
  switch (family) {
    case "VARCHAR": {
      const cause = `it is longer than the column's ${sizes[0]} characters`;
      return { steps: [], causes: (cell) => (sizes.length ? [[`length(${cell}) > ${sizes[0]}`, cause]] : []) };
    }
    case "NUMBER":
      return numberReader(sizes, decimalMark, mayRound);
    case "FLOAT":
      return numberReader(null, decimalMark, mayRound);
    case "DATE":
    case "TIMESTAMP_NTZ":
    case "TIMESTAMP_LTZ":
    case "TIMESTAMP_TZ":
      return momentReader(family, dateFormat, places);
    case "TIME":
      return timeReader(places);
    case "BOOLEAN": {
      const forms = (cell) => [
        [like(plain(cell), "true|t|yes|y|1"), true],
        [like(plain(cell), "false|f|no|n|0"), false],
      ];
      return simpleReader((cell) => choice("", forms(cell), "null"), "it is neither true nor false");
    }
    case "BINARY": {
      const read = (cell) =>
        `iff(${like(cell, "\\\\x([0-9a-fA-F]{2})*")}, try_to_binary(substr(${cell}, 3), 'HEX'), null)`;
      return simpleReader(read, "it is not \\x and hex digits");
    }
    case "VARIANT":
      return simpleReader((cell) => `try_parse_json(${cell})`, "it is not JSON");
    case "OBJECT":
    case "ARRAY": {
      const read = (cell) =>
        `iff(${like(cell, family === "ARRAY" ? " *\\[.*" : " *\\{.*")}, try_parse_json(${cell}), null)`;
      return simpleReader(read, `it is not a JSON ${family.toLowerCase()}`);
    }
  }
}
