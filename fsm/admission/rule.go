package admission

// rule is one check. It denies a request by calling refuse or flag on the review.
type rule struct {
	id    string
	check func(*review)
}

// flags returns a rule that always adds this cause to a 422. Narrow it with when.
func flags(id string, c cause, path, problem, remedy string) rule {
	return rule{id, func(r *review) { r.flag(c, path, problem, remedy) }}
}

// when returns a rule that runs only if all the conditions hold. They are tested in order.
func (r rule) when(conditions ...condition) rule {
	return rule{r.id, func(review *review) {
		for _, holds := range conditions {
			if !holds(review) {
				return
			}
		}
		r.check(review)
	}}
}

// condition is a test of a review. had and wasFilled test the old object, and the others the new.
type condition func(*review) bool

func not(c condition) condition       { return func(r *review) bool { return !c(r) } }
func has(path string) condition       { return func(r *review) bool { return r.cd.has(path) } }
func had(path string) condition       { return func(r *review) bool { return r.old.has(path) } }
func lacks(path string) condition     { return not(has(path)) }
func filled(path string) condition    { return func(r *review) bool { return r.cd.is(path) } }
func wasFilled(path string) condition { return func(r *review) bool { return r.old.is(path) } }
func empty(path string) condition     { return not(filled(path)) }
