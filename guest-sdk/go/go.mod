module warpbox

go 1.24
