// Package report writes a suite's history as one HTML page that needs no
// network and no script.
package report

import (
	"html/template"
	"io"

	"batchd/internal/app/history"
	"batchd/internal/core/durable"
)

var page = template.Must(template.New("").Parse(`<!doctype html><meta charset="utf-8"><title>batchd</title>
{{range .}}<p>{{.}}</p>{{else}}<p>No regressions</p>{{end}}`))

// Write replaces the report at path. The runs are history.Load's.
func Write(path string, runs []history.Run) error {
	return durable.Replace(path, func(w io.Writer) error { return page.Execute(w, history.Regressions(runs)) })
}
