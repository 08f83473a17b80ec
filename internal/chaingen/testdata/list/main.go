//go:build go1.27

package main

import (
	"fmt"
	"strconv"
)

func main() {
	numbers := List[int]{[]int{0, 1, 2, 3}}
	fmt.Println(numbers.Skip(1).Map(strconv.Itoa).Gather(2).Gather(5).values)

	defer func() { fmt.Println(recover()) }()
	numbers.Map[int](nil)
}
