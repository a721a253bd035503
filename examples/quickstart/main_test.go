package main

func Example() {
	main()
	// Output:
	// answered at call 3
	// 200 OK
}
