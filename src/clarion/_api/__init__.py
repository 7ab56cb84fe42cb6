"""The functions of the public namespace, a module for each chapter of the array API standard."""
