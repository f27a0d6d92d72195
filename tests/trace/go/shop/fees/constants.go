package fees

const small = 1
