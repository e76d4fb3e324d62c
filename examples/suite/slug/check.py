from slug import slug

assert slug("Hello World") == "hello-world"
assert slug("a  b") == "a-b"
