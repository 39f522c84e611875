package reference

import (
	"bytes"
	"fmt"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// source is one package, checked without its imports: enough for its own names and constants, and quick.
type source struct {
	positions *token.FileSet
	info      types.Info
	calls     []*ast.CallExpr
	functions []function
}

// function is declared, or is a literal in a variable.
type function struct {
	name      *ast.Ident
	signature *ast.FuncType
	body      ast.Node
}

// readSource returns nil if the package in dir does not import the one that is wanted.
func readSource(tree fs.FS, dir, wanted string) (*source, error) {
	names, err := fs.Glob(tree, path.Join(dir, "*.go"))
	if err != nil {
		return nil, err
	}
	s := &source{positions: token.NewFileSet(), info: types.Info{
		Types: map[ast.Expr]types.TypeAndValue{}, Defs: map[*ast.Ident]types.Object{}, Uses: map[*ast.Ident]types.Object{},
	}}
	var files []*ast.File
	var imports bool
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		text, err := fs.ReadFile(tree, name)
		if err != nil {
			return nil, err
		}
		file, err := parser.ParseFile(s.positions, name, text, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files, imports = append(files, file), imports || bytes.Contains(text, []byte(strconv.Quote(wanted)))
	}
	if !imports {
		return nil, nil
	}
	// Every use of an import is an error, and the checker goes on past each.
	_, _ = (&types.Config{Error: func(error) {}}).Check(dir, s.positions, files, &s.info)
	for _, file := range files {
		for node := range ast.Preorder(file) {
			s.index(node)
		}
	}
	return s, nil
}

func (s *source) index(node ast.Node) {
	switch n := node.(type) {
	case *ast.CallExpr:
		s.calls = append(s.calls, n)
	case *ast.FuncDecl:
		s.functions = append(s.functions, function{n.Name, n.Type, n})
	case *ast.AssignStmt:
		name, named := n.Lhs[0].(*ast.Ident)
		if literal, ok := n.Rhs[0].(*ast.FuncLit); ok && named {
			s.functions = append(s.functions, function{name, literal.Type, literal})
		}
	}
}

// evaluators has one for each call of the function around a node, if the node uses its text parameters. Otherwise it has one.
func (s *source) evaluators(node ast.Node) (all []*evaluator) {
	var around function
	for _, f := range s.functions {
		if f.body.Pos() <= node.Pos() && node.End() <= f.body.End() {
			around = f // The innermost comes last.
		}
	}
	if parameters := s.parameters(around); s.usesText(node, parameters) {
		for _, call := range s.calls {
			if callee, ok := call.Fun.(*ast.Ident); ok && s.info.Uses[callee] == s.info.Defs[around.name] {
				all = append(all, &evaluator{source: s, parameters: parameters, caller: call})
			}
		}
	}
	if all == nil {
		return []*evaluator{{source: s}}
	}
	return all
}

func (s *source) parameters(f function) (all []types.Object) {
	if f.signature != nil {
		for _, field := range f.signature.Params.List {
			for _, name := range field.Names {
				all = append(all, s.info.Defs[name])
			}
		}
	}
	return all
}

func (s *source) usesText(node ast.Node, parameters []types.Object) bool {
	for n := range ast.Preorder(node) {
		if name, ok := n.(*ast.Ident); ok && slices.Contains(parameters, s.info.Uses[name]) && s.info.Uses[name].Type() == types.Typ[types.String] {
			return true
		}
	}
	return false
}

// evaluator works out strings that are made of constants and of one caller's arguments. It keeps its first error.
type evaluator struct {
	*source
	parameters []types.Object
	caller     *ast.CallExpr
	err        error
}

func (e *evaluator) refuse(x ast.Expr) {
	if e.err == nil {
		e.err = fmt.Errorf("%s: can't work out %s; spell it with literals, the package's constants and a helper's parameters", e.positions.Position(x.Pos()), types.ExprString(x))
	}
}

// arguments returns the caller's, from the one for this parameter on.
func (e *evaluator) arguments(x ast.Expr) ([]ast.Expr, bool) {
	name, _ := x.(*ast.Ident)
	if i := slices.Index(e.parameters, e.info.Uses[name]); i >= 0 {
		return e.caller.Args[i:], true
	}
	return nil, false
}

func (e *evaluator) text(x ast.Expr) string {
	if value := e.info.Types[x].Value; value != nil && value.Kind() == constant.String {
		return constant.StringVal(value)
	}
	// The checker passes over the keys of a literal whose type it doesn't know.
	if key, ok := x.(*ast.BasicLit); ok && key.Kind == token.STRING {
		return constant.StringVal(constant.MakeFromLiteral(key.Value, key.Kind, 0))
	}
	if sum, ok := x.(*ast.BinaryExpr); ok {
		return e.text(sum.X) + e.text(sum.Y)
	}
	if arguments, ok := e.arguments(x); ok {
		return e.text(arguments[0])
	}
	e.refuse(x)
	return ""
}

func (e *evaluator) texts(x ast.Expr) (all []string) {
	elements, variadic := e.arguments(x)
	literal, isLiteral := x.(*ast.CompositeLit)
	call, isCall := x.(*ast.CallExpr)
	switch {
	case variadic, types.ExprString(x) == "nil":
	case isLiteral:
		elements = literal.Elts
	case isCall && types.ExprString(call.Fun) == "append" && call.Ellipsis.IsValid():
		return append(e.texts(call.Args[0]), e.texts(call.Args[1])...)
	default:
		e.refuse(x)
	}
	for _, element := range elements {
		all = append(all, e.text(element))
	}
	return all
}

// pairs returns the fields of a struct literal, or the entries of a map literal.
func (e *evaluator) pairs(x ast.Expr) (all []*ast.KeyValueExpr) {
	literal, ok := x.(*ast.CompositeLit)
	if !ok {
		e.refuse(x)
		return nil
	}
	for _, element := range literal.Elts {
		if pair, ok := element.(*ast.KeyValueExpr); ok {
			all = append(all, pair)
		} else {
			e.refuse(element)
		}
	}
	return all
}
