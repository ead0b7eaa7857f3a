// Package source reads a folder of source code as files, and files as chunks
// that fit a model.
//
// [List] names the files that git would not ignore, [Read] loads one or says
// why it is skipped, and a [Chunker] cuts it up. Symbolic links are never
// followed. Results depend only on what is inside the folder, and everything
// is safe for concurrent use.
package source
