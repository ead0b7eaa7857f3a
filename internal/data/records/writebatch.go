package records

import (
	"encoding/base64"
	"io"
	"time"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/flight"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"
)

// batchBytes is the size of a Parquet row group or an Arrow record batch, and
// so bounds a writer's memory.
const batchBytes = 4 << 20

// batchSink is a Parquet or Arrow file writer.
type batchSink interface {
	Write(arrow.RecordBatch) error
	Close() error
}

// batchEncoder gathers rows into record batches.
type batchEncoder struct {
	sink    batchSink
	builder *array.RecordBuilder
	size    int
}

func newArrowEncoder(out io.Writer, s Schema) (encoder, error) {
	schema := arrowSchema(s)
	sink, err := ipc.NewFileWriter(out, ipc.WithSchema(schema))
	return &batchEncoder{sink: sink, builder: array.NewRecordBuilder(memory.DefaultAllocator, schema)}, err
}

func newArrowStreamEncoder(out io.Writer, s Schema) encoder {
	schema := arrowSchema(s)
	return &batchEncoder{sink: ipc.NewWriter(out, ipc.WithSchema(schema)), builder: array.NewRecordBuilder(memory.DefaultAllocator, schema)}
}

func newParquetEncoder(out io.Writer, s Schema) (encoder, error) {
	// Floats neither repeat nor compress, and nobody filters by their range.
	props := []parquet.WriterProperty{parquet.WithCompression(compress.Codecs.Snappy)}
	for _, c := range s.Columns {
		if c.Type == Vector || c.Type == Floats {
			path := parquet.ColumnPath{c.Name, "list", "element"}
			props = append(props, parquet.WithDictionaryPath(path, false), parquet.WithStatsPath(path, false),
				parquet.WithCompressionPath(path, compress.Codecs.Uncompressed))
		}
	}
	schema := arrowSchema(s)
	w, err := pqarrow.NewFileWriter(schema, out, parquet.NewWriterProperties(props...), pqarrow.DefaultWriterProps())
	sink := &parquetSink{FileWriter: w, fields: schema.Fields(), metadata: schema.Metadata()}
	return &batchEncoder{sink: sink, builder: array.NewRecordBuilder(memory.DefaultAllocator, schema)}, err
}

func arrowSchema(s Schema) *arrow.Schema {
	fields := make([]arrow.Field, len(s.Columns))
	for i, c := range s.Columns {
		fields[i] = arrow.Field{Name: c.Name, Type: c.arrowType(), Nullable: true}
	}
	metadata := arrow.MetadataFrom(s.Metadata)
	return arrow.NewSchema(fields, &metadata)
}

func (c Column) arrowType() arrow.DataType {
	switch c.Type {
	case Int:
		return arrow.PrimitiveTypes.Int64
	case Bool:
		return arrow.FixedWidthTypes.Boolean
	case Float:
		return arrow.PrimitiveTypes.Float64
	case Time:
		return arrow.FixedWidthTypes.Timestamp_us
	case Vector:
		return arrow.FixedSizeListOf(int32(c.Size), arrow.PrimitiveTypes.Float32)
	case Floats:
		return arrow.ListOf(arrow.PrimitiveTypes.Float32)
	case Strings:
		return arrow.ListOf(arrow.BinaryTypes.String)
	}
	return arrow.BinaryTypes.String
}

func (e *batchEncoder) write(row []any) error {
	for i, value := range row {
		b := e.builder.Field(i)
		appendArrow(b, value)
		e.size += valueSize(value)
		if vector, ok := b.Type().(*arrow.FixedSizeListType); ok && value == nil {
			e.size += 4 * int(vector.Len()) // a null takes a vector's room
		}
	}
	if e.size < batchBytes {
		return nil
	}
	return e.flush()
}

func appendArrow(b array.Builder, value any) {
	switch v := value.(type) {
	case nil:
		b.AppendNull()
	case string:
		b.(*array.StringBuilder).Append(v)
	case int64:
		b.(*array.Int64Builder).Append(v)
	case bool:
		b.(*array.BooleanBuilder).Append(v)
	case float64:
		b.(*array.Float64Builder).Append(v)
	case time.Time:
		b.(*array.TimestampBuilder).Append(arrow.Timestamp(v.UnixMicro()))
	case []string:
		list := b.(*array.ListBuilder)
		list.Append(true)
		list.ValueBuilder().(*array.StringBuilder).AppendValues(v, nil)
	case []float32:
		appendArrowFloats(b, v)
	}
}

func appendArrowFloats(b array.Builder, values []float32) {
	if vector, ok := b.(*array.FixedSizeListBuilder); ok {
		vector.Append(true)
		vector.ValueBuilder().(*array.Float32Builder).AppendValues(values, nil)
		return
	}
	list := b.(*array.ListBuilder)
	list.Append(true)
	items := list.ValueBuilder().(*array.Float32Builder)
	for _, f := range values {
		if f != f {
			items.AppendNull()
		} else {
			items.Append(f)
		}
	}
}

func (e *batchEncoder) flush() error {
	if e.size == 0 {
		return nil
	}
	e.size = 0
	batch := e.builder.NewRecordBatch()
	defer batch.Release()
	return e.sink.Write(batch)
}

func (e *batchEncoder) close() error {
	if err := e.flush(); err != nil {
		return err
	}
	return e.sink.Close()
}

// parquetSink declares the columns' Arrow types last. Parquet itself has only
// plain lists, and pyarrow cannot read one that is declared fixed-size if any
// row is null, so such a column is declared plain.
type parquetSink struct {
	*pqarrow.FileWriter
	fields   []arrow.Field
	metadata arrow.Metadata
}

func (s *parquetSink) Write(batch arrow.RecordBatch) error {
	for i, column := range batch.Columns() {
		if vector, ok := column.DataType().(*arrow.FixedSizeListType); ok && column.NullN() > 0 {
			s.fields[i].Type = arrow.ListOf(vector.Elem())
		}
	}
	return s.FileWriter.Write(batch)
}

func (s *parquetSink) Close() error {
	schema := flight.SerializeSchema(arrow.NewSchema(s.fields, &s.metadata), memory.DefaultAllocator)
	if err := s.AppendKeyValueMetadata("ARROW:schema", base64.StdEncoding.EncodeToString(schema)); err != nil {
		return err
	}
	return s.FileWriter.Close()
}
