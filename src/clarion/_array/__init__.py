"""The array class, and the primitives that its methods and the functions of the API share."""
