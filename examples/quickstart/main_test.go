package main

func Example() {
	main()
	// Output:
	// hello
	// 200 OK
}
