package xlsx

import (
	"archive/zip"
	"bytes"
	"encoding/xml"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf16"
)

// element is any XML element. Parsing one refuses bad UTF-8 and the characters that XML forbids.
type element struct {
	XMLName    xml.Name
	Attributes []xml.Attr `xml:",any,attr"`
	Children   []element  `xml:",any"`
	Text       string     `xml:",chardata"`
}

func (e element) attr(name string) string {
	for _, a := range e.Attributes {
		if a.Name.Local == name {
			return a.Value
		}
	}
	return ""
}

func (e element) number(name string) int {
	n, _ := strconv.Atoi(e.attr(name))
	return n
}

func (e element) child(name string) element {
	for _, c := range e.Children {
		if c.XMLName.Local == name {
			return c
		}
	}
	return element{}
}

// childOrder is from the sequences of ECMA-376 Part 1's schema. Excel repairs a file that departs from them.
var childOrder = map[string]string{
	"workbook":   "fileVersion workbookPr bookViews sheets definedNames calcPr",
	"worksheet":  "sheetPr dimension sheetViews sheetFormatPr cols sheetData autoFilter mergeCells pageMargins",
	"sheetView":  "pane selection",
	"styleSheet": "numFmts fonts fills borders cellStyleXfs cellXfs cellStyles dxfs",
	"border":     "left right top bottom diagonal",
	"c":          "v is", // and never f, a formula
}

type checker struct {
	t     *testing.T
	parts map[string]element
}

func (c checker) require(ok bool, format string, args ...any) {
	c.t.Helper()
	if !ok {
		c.t.Errorf(format, args...)
	}
}

// checkPackage holds a workbook to ECMA-376 and to what Excel is known to reject. It returns the sheets.
func checkPackage(t *testing.T, file []byte) (sheets []element) {
	t.Helper()
	c := checker{t, map[string]element{}}
	archive, err := zip.NewReader(bytes.NewReader(file), int64(len(file)))
	must(t, err)
	for _, entry := range archive.File {
		c.require(entry.ReaderVersion <= 20 && len(entry.Extra) == 0, "%s needs ZIP64 or has extra fields", entry.Name)
		c.require(c.parts[entry.Name].XMLName.Local == "", "%s is there twice", entry.Name)
		content, err := fs.ReadFile(archive, entry.Name)
		must(t, err)
		var root element
		must(t, xml.Unmarshal(content, &root))
		c.parts[entry.Name] = root
		c.checkElement(root)
	}
	c.checkContentTypes()
	c.require(len(c.targets("_rels/.rels")) == 1, "the package must have one workbook")

	styles := c.parts["xl/styles.xml"]
	c.checkStyles(styles)
	workbook, targets := c.parts["xl/workbook.xml"], c.targets("xl/_rels/workbook.xml.rels")
	names, selected := map[string]bool{}, 0
	for i, entry := range workbook.child("sheets").Children {
		name, sheet := entry.attr("name"), targets[entry.attr("id")]
		c.checkSheetName(name)
		c.require(!names[strings.ToUpper(name)], "two sheets are called %q", name)
		names[strings.ToUpper(name)] = true
		c.checkSheet(sheet, styles.child("cellXfs").number("count"))
		if sheet.child("sheetViews").child("sheetView").attr("tabSelected") == "true" {
			selected++
		}
		filter := workbook.child("definedNames").Children[i]
		want := "'" + strings.ReplaceAll(name, "'", "''") + "'!"
		c.require(filter.number("localSheetId") == i && strings.HasPrefix(filter.Text, want) &&
			strings.ReplaceAll(filter.Text[len(want):], "$", "") == sheet.child("autoFilter").attr("ref"),
			"the filter of %q is defined as %s", name, filter.Text)
		sheets = append(sheets, sheet)
	}
	c.require(selected == 1, "%d sheets are selected", selected)
	return sheets
}

func (c checker) checkElement(e element) {
	name := e.XMLName.Local
	if e.attr("count") != "" {
		c.require(e.number("count") == len(e.Children), "%s has the wrong count", name)
	}
	order := strings.Fields(childOrder[name])
	for _, child := range e.Children {
		if childOrder[name] != "" {
			i := slices.Index(order, child.XMLName.Local)
			c.require(i >= 0, "%s is out of place in %s", child.XMLName.Local, name)
			order = order[i+1:]
		}
		c.checkElement(child)
	}
}

func (c checker) checkContentTypes() {
	declared := map[string]string{}
	for _, e := range c.parts["[Content_Types].xml"].Children {
		declared[e.attr("PartName")+e.attr("Extension")] = e.attr("ContentType")
	}
	c.require(declared["rels"] == "application/vnd.openxmlformats-package.relationships+xml", "relationships have no content type")
	kinds := map[string]string{"workbook": "sheet.main", "worksheet": "worksheet", "styleSheet": "styles"}
	for name, root := range c.parts {
		if kind, ok := kinds[root.XMLName.Local]; ok {
			want := "application/vnd.openxmlformats-officedocument.spreadsheetml." + kind + "+xml"
			c.require(declared["/"+name] == want, "%s has the content type %q", name, declared["/"+name])
			c.require(root.XMLName.Space == "http://schemas.openxmlformats.org/spreadsheetml/2006/main", "%s has the wrong namespace", name)
		}
	}
}

// targets follows a part's relationships, by id.
func (c checker) targets(relationships string) map[string]element {
	targets := map[string]element{}
	for _, r := range c.parts[relationships].Children {
		target, ok := c.parts[path.Join(relationships, "../..", r.attr("Target"))]
		c.require(ok, "%s names the missing %s", relationships, r.attr("Target"))
		targets[r.attr("Id")] = target
	}
	return targets
}

func (c checker) checkStyles(styles element) {
	formats := map[int]bool{0: true}
	for _, f := range styles.child("numFmts").Children {
		c.require(f.number("numFmtId") >= 164, "format %s is reserved", f.attr("numFmtId"))
		formats[f.number("numFmtId")] = true
	}
	for i, xf := range styles.child("cellXfs").Children {
		c.require(formats[xf.number("numFmtId")] && xf.number("fontId") < styles.child("fonts").number("count"), "style %d dangles", i)
	}
}

func (c checker) checkSheetName(name string) {
	length := len(utf16.Encode([]rune(name)))
	c.require(length >= 1 && length <= 31 && !strings.ContainsAny(name, "\\/?*[]:\x00\t\r\n") &&
		strings.Trim(name, "'") == name && !strings.EqualFold(name, "History"), "Excel refuses the sheet name %q", name)
}

func (c checker) checkSheet(sheet element, styles int) {
	columns, rows := sheet.child("cols").Children, sheet.child("sheetData").Children
	for i, column := range columns {
		c.require(column.number("min") == i+1 && column.number("max") == i+1 && column.number("width") <= 255, "bad column %v", column)
	}
	header, last := sheet.child("sheetViews").child("sheetView").child("pane").number("ySplit"), len(rows)
	if rows[last-1].number("r") == last+1 { // totals, after an empty row
		last--
	}
	c.require(sheet.child("autoFilter").attr("ref") == fmt.Sprintf("A%d:%s%d", header, columnLetters(len(columns)-1), last), "the filter misses cells")
	for i, row := range rows {
		if i == last {
			i++
		}
		c.require(row.number("r") == i+1, "row %d is misnumbered", i+1)
		column := 0
		for _, cell := range row.Children {
			for column < len(columns) && cell.attr("r") != fmt.Sprint(columnLetters(column), i+1) {
				column++
			}
			column++
			c.require(column <= len(columns), "row %d has a cell at %q", i+1, cell.attr("r"))
			c.require(cell.number("s") < styles, "row %d has an unknown style", i+1)
			if value := cell.child("v"); value.XMLName.Local != "" {
				_, err := strconv.ParseFloat(value.Text, 64)
				c.require(err == nil && strings.Trim(value.Text, "0123456789.E+-") == "", "%q is no number", value.Text)
			}
			text := cell.child("is").child("t")
			c.require(strings.Trim(text.Text, " \t\r\n") == text.Text || text.attr("space") == "preserve", "Excel would trim %q", text.Text)
		}
	}
}
