package fees

func Of(name string) int {
	if name == "a" {
		// mark:comment
		return small // mark:a
	} else if name == "b" { // mark:else
		return 2 // mark:b
	}
	return 0
}
