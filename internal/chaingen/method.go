package main

import (
	"fmt"
	"go/ast"
	"go/types"
	"strings"
)

// A method collects the parts of one method's code. Its receiver has the name of the
// function's first parameter, so the function's comment and messages still fit.
type method struct {
	chain
	name       string // as a panic gives it
	typeParams []string
	params     []string
	checks     string
	args       []string
}

// method returns the code of the method that calls fn.
func (c chain) method(fn function) string {
	m := &method{chain: c, name: c.receiver + "." + fn.method}
	params := fields(fn.Type.Params)
	self, value := m.addReceiver(params[0])
	for _, p := range fields(fn.Type.TypeParams) {
		if p.name != value {
			m.typeParams = append(m.typeParams, p.String())
		}
	}
	for _, p := range params[1:] {
		m.addParam(p)
	}
	result, call := m.call(fn)
	if len(m.typeParams) == 0 {
		// An ordinary method is compiled for each type of stream, even if nothing calls it.
		m.typeParams = []string{"_ struct{}"}
	}
	return fmt.Sprintf("func (%s %s[%s]) %s[%s](%s) %s[%s] {\n\tdefer check.Blame(%q, %q)\n%s\treturn %s\n}\n",
		self, c.receiver, value, fn.method, list(m.typeParams), list(m.params), c.receiver, result,
		m.name, fn.pkg+"."+fn.Name.Name, m.checks, call)
}

// addReceiver returns the receiver's name, and that of its type parameter.
func (m *method) addReceiver(p field) (self, value string) {
	typ, dots := spread(p.typ)
	self, value = p.name, m.element(typ)
	switch {
	case dots != "":
		self = "src"
		m.add(fmt.Sprintf("%s ...observable.Provider[%s]", p.name, value), fmt.Sprintf("openAll(%q, src, %s)...", m.name, p.name))
	case m.wraps():
		m.args = append(m.args, self+".Observable()")
	default:
		m.args = append(m.args, self)
	}
	return self, value
}

func (m *method) add(param, arg string) {
	m.params, m.args = append(m.params, param), append(m.args, arg)
}

// addParam lets a Provider stand for a stream, in an argument or a callback's result.
func (m *method) addParam(p field) {
	callback, isCallback := p.typ.(*ast.FuncType)
	switch value := m.element(p.typ); {
	case m.wraps() && value != "":
		m.add(fmt.Sprintf("%s observable.Provider[%s]", p.name, value), fmt.Sprintf("open(%q, %q, %s)", m.name, p.name, p.name))
	case m.wraps() && isCallback && m.resultOf(callback) != "":
		m.addCallback(p.name, callback)
	default:
		_, dots := spread(p.typ)
		m.add(p.String(), p.name+dots)
	}
}

// addCallback takes a callback that returns any Provider, and gets its streams as the receiver's type.
func (m *method) addCallback(name string, callback *ast.FuncType) {
	var theirs, ours, args []string
	for i, p := range fields(callback.Params) {
		arg, param := fmt.Sprint("v", i), p.String()
		ours = append(ours, field{arg, p.typ}.String())
		if value := m.element(p.typ); value != "" {
			arg = fmt.Sprintf("%s[%s](%s)", m.receiver, value, arg)
			param = strings.Replace(param, m.stream, m.receiver, 1)
		}
		theirs, args = append(theirs, param), append(args, arg)
	}
	m.typeParams = append(m.typeParams, fmt.Sprintf("P observable.Provider[%s]", m.resultOf(callback)))
	m.checks += fmt.Sprintf("\tcheck.NotNil(%q, %q, %s != nil)\n", m.name, name, name)
	m.add(fmt.Sprintf("%s func(%s) P", name, list(theirs)),
		fmt.Sprintf("func(%s) %s {\n\t\treturn open(%q, %q, %s(%s))\n\t}",
			list(ours), types.ExprString(callback.Results.List[0].Type), m.name, "the result of "+name, name, list(args)))
}

// call returns the element of the method's result, and the expression that computes it.
//
// A method of S[T] that mentions S[[]T] is an instantiation cycle. So an element that is made
// from T gets a type parameter, Out, which can only be that type. A function that itself mentions
// S[[]T] would close the cycle again, so the method calls its twin: the function whose name
// starts in lower case, and which has Out as one more type parameter.
func (m *method) call(fn function) (result, call string) {
	name, result := fn.Name.Name, m.resultOf(fn.Type)
	derived := !isTypeParam(fn.FuncDecl, result)
	if derived {
		m.typeParams, result = append(m.typeParams, "Out "+result), "Out"
	}
	switch {
	case m.wraps() && derived:
		return result, fmt.Sprintf("%s[Out](any(%s.%s(%s)).(%s[Out]))", m.receiver, fn.pkg, name, list(m.args), m.stream)
	case m.wraps():
		return result, fmt.Sprintf("%s[%s](%s.%s(%s))", m.receiver, result, fn.pkg, name, list(m.args))
	case derived:
		name = strings.ToLower(name[:1]) + name[1:] + "["
		for _, p := range fields(fn.Type.TypeParams) {
			name += p.name + ", "
		}
		name += "Out]"
	}
	return result, fmt.Sprintf("%s(%s)", name, list(m.args))
}

func list(parts []string) string { return strings.Join(parts, ", ") }
