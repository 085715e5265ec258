// Checks proofs from `gate export`, one a line on standard input, with Go's own transparency-log code.
// Prints "ok" or the error for each. The argument is the log's public key.
package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

type proof struct {
	Checkpoint string
	Entries    []struct {
		Index int64
		Entry string
		Proof tlog.RecordProof
	}
	Since *struct {
		Checkpoint string
		Proof      tlog.TreeProof
	}
}

func open(signed string, key note.Verifier) (tree tlog.Tree, err error) {
	opened, err := note.Open([]byte(signed), note.VerifierList(key))
	if err != nil {
		return tree, err
	}
	lines := strings.Split(opened.Text, "\n")
	if tree.N, err = strconv.ParseInt(lines[1], 10, 64); err == nil {
		tree.Hash, err = tlog.ParseHash(lines[2])
	}
	return tree, err
}

func check(p proof, key note.Verifier) error {
	tree, err := open(p.Checkpoint, key)
	for _, one := range p.Entries {
		if err == nil {
			err = tlog.CheckRecord(one.Proof, tree.N, tree.Hash, one.Index, tlog.RecordHash([]byte(one.Entry)))
		}
	}
	if err != nil || p.Since == nil {
		return err
	}
	old, err := open(p.Since.Checkpoint, key)
	if err != nil {
		return err
	}
	return tlog.CheckTree(p.Since.Proof, tree.N, tree.Hash, old.N, old.Hash)
}

func main() {
	key, err := note.NewVerifier(os.Args[1])
	if err != nil {
		panic(err)
	}
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var p proof
		if err := input.Decode(&p); err != nil {
			panic(err)
		}
		if err := check(p, key); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println("ok")
		}
	}
}
