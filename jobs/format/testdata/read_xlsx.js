// Prints a workbook's first sheet as JSON, as each of ExcelJS's two readers sees it.
const ExcelJS = require("exceljs");

function describe(value) {
  if (value === null || value === undefined) return { type: "blank" };
  if (value instanceof Date) return { type: "date", raw: String(value / 86400000 + 25569) };
  if (typeof value === "boolean") return { type: "bool", raw: String(Number(value)) };
  if (typeof value !== "string") return { type: typeof value, raw: String(value) };
  // ExcelJS undoes the escapes of control characters only in shared strings.
  return { type: "text", raw: value.replace(/_x([0-9A-F]{4})_/g, (_, hex) => String.fromCharCode(parseInt(hex, 16))) };
}

function cells(rows) {
  return rows.map((row) => Array.from({ length: rows[0].cellCount }, (_, i) => describe(row.getCell(i + 1).value)));
}

async function main(path) {
  const sheet = (await new ExcelJS.Workbook().xlsx.readFile(path)).worksheets[0];
  const streamed = [];
  for await (const part of new ExcelJS.stream.xlsx.WorkbookReader(path, { styles: "cache" })) {
    for await (const row of part) streamed.push(row);
  }
  console.log(JSON.stringify({ document: cells(sheet.getRows(1, sheet.rowCount)), stream: cells(streamed) }));
}

main(process.argv[2]);
