package main

import (
	"bytes"
	"encoding/json"
)

// nesting follows the brackets of a value from line to line. Unlike a parser it
// goes on after a mistake, so the lines of a broken value stay together too.
type nesting struct {
	brackets []byte // those that are open
	indent   int    // of the value's first line
	last     byte   // the last byte outside a string that is not a space
}

func (n *nesting) follow(raw []byte) {
	if len(n.brackets) == 0 {
		n.indent = indentOf(raw)
	}
	inString := false
	for i := 0; i < len(raw); i++ {
		c := raw[i]
		switch {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case c == '{' && !inString, c == '[' && !inString:
			n.brackets = append(n.brackets, c)
		case c == '}' && !inString, c == ']' && !inString:
			n.brackets = n.brackets[:max(len(n.brackets)-1, 0)]
		}
		if c == '"' || c > ' ' && !inString {
			n.last = c
		}
	}
}

// isAbandonedAt reports whether raw is a value of its own that cannot be part of
// the open one. That is how a line that was cut short spares the lines after it.
func (n *nesting) isAbandonedAt(raw []byte) bool {
	if len(n.brackets) == 0 || indentOf(raw) > n.indent || !json.Valid(raw) {
		return false
	}
	switch n.last {
	case ':', '[':
		return false
	case ',', '{':
		keyIsDue := n.brackets[len(n.brackets)-1] == '{'
		return keyIsDue && raw[indentOf(raw)] != '"'
	}
	return true
}

func indentOf(raw []byte) int { return len(raw) - len(bytes.TrimLeft(raw, " \t\r")) }
