// Symdump prints the symbols of the files named on standard input, one JSON
// object a line, for the scripts that compare them with other tools'.
package main

import (
	"bufio"
	"encoding/json"
	"log"
	"os"

	"batchd/internal/data/symbols"
)

func main() {
	out := json.NewEncoder(os.Stdout)
	for paths := bufio.NewScanner(os.Stdin); paths.Scan(); {
		src, err := os.ReadFile(paths.Text())
		if err != nil {
			log.Fatal(err)
		}
		file, err := symbols.Extract(symbols.LanguageOf(paths.Text()), src)
		if err != nil {
			log.Fatalf("%s: %v", paths.Text(), err)
		}
		if err := out.Encode(file); err != nil {
			log.Fatal(err)
		}
	}
}
