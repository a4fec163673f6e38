// Package parquet writes Apache Parquet files.
package parquet

import (
	"github.com/parquet-go/parquet-go"

	"pgexport/jobs/format/table"
)

type parquetFormat struct {
	columns []parquetColumn
	values  table.Projection
	schema  *parquet.Schema
}

// New fits the format to these columns.
func New(columns []table.Typed) table.Format {
	f := &parquetFormat{values: table.Project(columns, parquetValueSQL)}
	var root orderedGroup
	for i, key := range table.UniqueNames(columns) {
		c := newParquetColumn(columns[i])
		f.columns = append(f.columns, c)
		root.fields = append(root.fields, parquet.Group{key: c.node()}.Fields()...)
	}
	f.schema = parquet.NewSchema("export", root)
	return f
}

// orderedGroup keeps its fields in order, where a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (f *parquetFormat) Copy(rows string) string {
	return table.Copy(f.values.Over(rows), "FORMAT binary")
}

func (*parquetFormat) Binary() bool     { return true }
func (*parquetFormat) Appendable() bool { return false }
