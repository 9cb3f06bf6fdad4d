module guest

go 1.24

require warpbox v0.1.0

// `warpbox build` writes the SDK there.
replace warpbox => ./.warpbox/sdk
