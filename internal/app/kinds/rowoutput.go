package kinds

import (
	"context"
	"encoding/json"
	"io"
	"os"

	"batchd/internal/app/engine"
	"batchd/internal/app/job"
	"batchd/internal/core/durable"
	"batchd/internal/data/records"
)

// rowOutput is a file of rows, or standard output.
type rowOutput struct {
	env    *Env
	path   string
	format records.Format
	// scratch, if set, is where the file is written before it gets its name.
	scratch string
}

func (env *Env) openRowOutput(path, input string) (rowOutput, error) {
	if path == "-" {
		path = ""
	}
	format, err := records.OutputFormat(path)
	if err != nil {
		return rowOutput{}, Invalid("%w", err)
	}
	return rowOutput{env: env, path: path, format: format}, checkOutputFile(path, input)
}

// provenance says how an output was made, in its metadata.
type provenance struct {
	Version     int           `json:"version"`
	Model       string        `json:"model"`
	Adapter     string        `json:"adapter,omitempty"`
	Recipe      engine.Recipe `json:"recipe"`
	Prompt      string        `json:"prompt,omitempty"`
	Instruction string        `json:"instruction,omitempty"`
}

func provenanceOf(o engine.Options, m Model) provenance {
	return provenance{Version: 1, Model: o.Model, Adapter: o.Adapter, Recipe: m.Recipe()}
}

// follow makes j write the output while its last stage runs, if it is a plain
// file. The work folder is then on the same file system, and holds it meanwhile.
func (o rowOutput) follow(j *job.Job, assemble func(context.Context, *job.Work, rowOutput) error) {
	info, err := os.Lstat(o.path)
	j.Follows = o.path != "" && (err != nil || info.Mode().IsRegular())
	j.Assemble = func(ctx context.Context, w *job.Work) error {
		output := o
		if j.Follows {
			output.scratch = w.Path()
		}
		return assemble(ctx, w, output)
	}
}

// write makes the output hold the rows that fill writes.
func (o rowOutput) write(p provenance, columns []records.Column, fill func(*records.Writer) error) error {
	metadata, err := json.Marshal(p)
	if err != nil {
		return err
	}
	schema := records.Schema{Columns: columns, Metadata: map[string]string{"batchd": string(metadata)}}
	encode := func(out io.Writer) error {
		rows, err := records.NewWriter(out, o.format, schema)
		if err != nil {
			return err
		}
		if err := fill(rows); err != nil {
			return err
		}
		return rows.Close()
	}
	if o.scratch != "" {
		return durable.ReplaceFrom(o.scratch, o.path, encode)
	}
	return o.env.WriteOutput(o.path, encode)
}

// stageRows fills an output with the completed rows of a stage; values gives a row's columns.
func stageRows[T any](ctx context.Context, w *job.Work, stage string, values func(row T, index int64) []any) func(*records.Writer) error {
	return func(out *records.Writer) error {
		index := int64(-1)
		return eachRow(ctx, w, stage, func(row T) error {
			index++
			return out.Write(values(row, index)...)
		})
	}
}

// orNull turns an empty text into a null.
func orNull(text string) any {
	if text == "" {
		return nil
	}
	return text
}
