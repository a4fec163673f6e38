package sql_test

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"pgregory.net/rapid"
)

// compareJSON orders the model's values as jsonb does. It has one list and one object.
func compareJSON(a, b any) int {
	rank := func(value any) (kind int, number float64, text string) {
		switch value := value.(type) {
		case string:
			return 1, 0, value
		case float64:
			return 2, value, ""
		case bool:
			return map[bool]int{false: 3, true: 4}[value], 0, ""
		case []any:
			return 5, 0, ""
		}
		return 6, 0, ""
	}
	aKind, aNumber, aText := rank(a)
	bKind, bNumber, bText := rank(b)
	return cmp.Or(cmp.Compare(aKind, bKind), cmp.Compare(aNumber, bNumber), cmp.Compare(aText, bText))
}

func (m *modelRequest) fieldCondition() (any, rowTest) {
	value := rapid.SampledFrom(modelValues).Draw(m.T, "value")
	scalar := rapid.SampledFrom(modelValues[1:11]).Draw(m.T, "scalar")
	text := m.oneOf("A", "b", "1", "%")
	operators := map[string]struct {
		given any
		test  func(held any) bool
	}{
		"eq":      {value, func(held any) bool { return reflect.DeepEqual(held, value) }},
		"not_in":  {[]any{value, scalar}, func(held any) bool { return !reflect.DeepEqual(held, value) && held != scalar }},
		"is_null": {true, func(held any) bool { return held == nil }},
		"gte": {scalar, func(held any) bool {
			return reflect.TypeOf(held) == reflect.TypeOf(scalar) && compareJSON(held, scalar) >= 0
		}},
		"lt": {scalar, func(held any) bool {
			return reflect.TypeOf(held) == reflect.TypeOf(scalar) && compareJSON(held, scalar) < 0
		}},
		"contains": {text, func(held any) bool {
			s, _ := held.(string)
			return strings.Contains(s, strings.ToLower(text))
		}},
		"contains_any": {[]any{scalar}, func(held any) bool {
			list, _ := held.([]any)
			return slices.Contains(list, scalar)
		}},
	}
	name := m.oneOf("eq", "not_in", "is_null", "gte", "lt", "contains", "contains_any")
	return map[string]any{m.asTyped(name): operators[name].given}, func(row modelRow) bool { return operators[name].test(row.Doc["v"]) }
}

func (m *modelRequest) containment(column string) (any, rowTest) {
	a, b := m.oneOf(modelTags...), m.oneOf(modelTags...)
	switch column {
	case "tags":
		return map[string]any{"contains_any": []string{a, b, "' OR true --"}},
			func(row modelRow) bool { return slices.Contains(row.Tags, a) || slices.Contains(row.Tags, b) }
	case "terms":
		return map[string]any{"matches": a + " -" + b},
			func(row modelRow) bool { return slices.Contains(row.Tags, a) && !slices.Contains(row.Tags, b) }
	}
	scalar := rapid.SampledFrom(modelValues[1:11]).Draw(m.T, "scalar")
	return map[string]any{"contains": map[string]any{"v": scalar}}, func(row modelRow) bool { return row.Doc["v"] == scalar }
}

// longOr has enough alike alternatives for them to be merged into one.
func (m *modelRequest) longOr() (any, rowTest) {
	column, operators := m.oneOf("n", "at", "word"), []string{"eq", "in"}
	if column == "word" && m.upTo(2) > 0 {
		operators = []string{"contains", "starts_with", "ends_with"}
	}
	return anyOfN(12, func() (any, rowTest) {
		operator := m.oneOf(operators...)
		value, test := m.condition(column, operator)
		return map[string]any{column: map[string]any{operator: value}}, test
	})
}
