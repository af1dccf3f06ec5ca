// Runs a procedure's body with the API of developer-guide/stored-procedure/stored-procedures-api.
// The statements go to routines.py, one JSON message a line.
"use strict";
const fs = require("fs");
const vm = require("vm");

function send(line) {
  const bytes = Buffer.from(line + "\n");
  for (let at = 0; at < bytes.length; ) at += fs.writeSync(1, bytes, at);
}

function receive() {
  const pieces = [];
  do {
    const piece = Buffer.alloc(65536);
    const length = fs.readSync(0, piece);
    if (length === 0) process.exit(1);
    pieces.push(piece.subarray(0, length));
  } while (pieces.at(-1).at(-1) !== 10);
  return Buffer.concat(pieces).toString();
}

// Evaluated in the procedure's own context, so that its errors are instances of that context's Error.
function api(exchange) {
  function execute({ sqlText, binds = [] }) {
    if (![sqlText, ...binds].every((it) => typeof it === "string")) throw new Error("The stand-in takes only text");
    const { names, types, rows, code, message } = JSON.parse(exchange(JSON.stringify({ sql: sqlText, binds })));
    if (!rows) throw Object.assign(new Error(message), { code, state: "42000", stackTraceTxt: "" });
    let at = -1;
    return {
      next: () => ++at < rows.length,
      getRowCount: () => rows.length,
      getColumnCount: () => names.length,
      getColumnName: (number) => names[number - 1],
      getColumnValue(column) {
        const index = typeof column === "number" ? column - 1 : names.indexOf(column);
        if (!(index in names)) throw new Error(`Given column name/index does not exist: ${column}`);
        if (!(at in rows)) throw new Error("ResultSet is empty or not prepared, call next() first.");
        const value = rows[at][index];
        if (value === null) return null;
        if (types[index] === "BOOLEAN") return value === "1";
        return ["NUMBER", "FLOAT"].includes(types[index]) ? Number(value) : value;
      },
    };
  }
  function createStatement(command) {
    let result;
    return {
      execute: () => (result = execute(command)),
      getColumnCount: () => result.getColumnCount(),
      getColumnName: (number) => result.getColumnName(number),
    };
  }
  globalThis.snowflake = { execute, createStatement };
  // developer-guide/stored-procedure/stored-procedures-javascript
  delete globalThis.eval;
  delete globalThis.console;
}

const context = vm.createContext();
vm.runInContext(`(${api})`, context)((line) => (send(line), receive()));
const { body, given } = JSON.parse(receive());
try {
  // developer-guide/udf/javascript/udf-javascript-introduction: SQL's NULL arrives as `undefined`.
  const procedure = vm.runInContext(`(function (${Object.keys(given)}) {${body}\n})`, context);
  const value = procedure(...Object.values(given).map((it) => it ?? undefined));
  send(JSON.stringify({ returned: value === undefined || value === null ? null : String(value) }));
} catch (error) {
  send(JSON.stringify({ thrown: String(error) }));
}
