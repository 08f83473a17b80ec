package main

import (
	"cmp"
	"go/ast"
	"go/build"
	"go/parser"
	"go/token"
	"go/types"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// A function is one that becomes a method.
type function struct {
	*ast.FuncDecl
	pkg, method string
	imports     []string // the packages that its method may need
}

// read returns the functions of an origin that can be methods.
func (c chain) read(root string, o origin) ([]function, error) {
	untagged := build.Default
	untagged.ReleaseTags = nil // Leave out the files that need Go 1.27, such as the methods themselves.
	pkg, err := untagged.ImportDir(filepath.Join(root, o.dir), 0)
	if err != nil {
		return nil, err
	}
	imports := append([]string{module + "/internal/check"}, pkg.Imports...)
	if c.wraps() {
		imports = append(imports, path.Join(module, o.dir))
	}
	var found []function
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(token.NewFileSet(), filepath.Join(pkg.Dir, name), nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, decl := range file.Decls {
			if fn, ok := decl.(*ast.FuncDecl); ok && c.accepts(fn) {
				if c.wraps() {
					qualify(fn, pkg.Name)
				}
				found = append(found, function{fn, pkg.Name, cmp.Or(o.renamed[fn.Name.Name], fn.Name.Name), imports})
			}
		}
	}
	return found, nil
}

// accepts reports whether fn is exported, takes a stream of any type first, and returns a stream.
func (c chain) accepts(fn *ast.FuncDecl) bool {
	if fn.Recv != nil || !fn.Name.IsExported() || fn.Type.Params.NumFields() == 0 || c.resultOf(fn.Type) == "" {
		return false
	}
	first, _ := spread(fn.Type.Params.List[0].Type)
	return isTypeParam(fn, c.element(first))
}

// element returns the type of a stream's values, or "" if typ is not a stream.
func (c chain) element(typ ast.Expr) string {
	if generic, ok := typ.(*ast.IndexExpr); ok && types.ExprString(generic.X) == c.stream {
		return types.ExprString(generic.Index)
	}
	return ""
}

// resultOf returns the element of the stream that fn returns, or "" if it returns something else.
func (c chain) resultOf(fn *ast.FuncType) string {
	if fn.Results.NumFields() != 1 {
		return ""
	}
	return c.element(fn.Results.List[0].Type)
}

// spread takes the dots off the type of a variadic parameter.
func spread(typ ast.Expr) (each ast.Expr, dots string) {
	if variadic, ok := typ.(*ast.Ellipsis); ok {
		return variadic.Elt, "..."
	}
	return typ, ""
}

// A field is one name of a parameter list. The name is "" if the list has only types.
type field struct {
	name string
	typ  ast.Expr
}

func fields(list *ast.FieldList) (all []field) {
	if list == nil {
		return nil
	}
	for _, f := range list.List {
		if len(f.Names) == 0 {
			all = append(all, field{"", f.Type})
		}
		for _, name := range f.Names {
			all = append(all, field{name.Name, f.Type})
		}
	}
	return all
}

func (f field) String() string { return strings.TrimSpace(f.name + " " + types.ExprString(f.typ)) }

func isTypeParam(fn *ast.FuncDecl, name string) bool {
	return slices.ContainsFunc(fields(fn.Type.TypeParams), func(f field) bool { return f.name == name })
}

// qualify puts pkg before the names in fn's signature that belong to that package.
func qualify(fn *ast.FuncDecl, pkg string) {
	ast.Inspect(fn.Type, func(n ast.Node) bool {
		if id, ok := n.(*ast.Ident); ok && id.IsExported() && !isTypeParam(fn, id.Name) {
			id.Name = pkg + "." + id.Name
		}
		_, qualified := n.(*ast.SelectorExpr)
		return !qualified
	})
}
