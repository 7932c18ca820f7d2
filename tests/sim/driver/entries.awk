# Turns the PFN_ typedefs of cuda*Typedefs.h into one X-macro row for each export of the driver.
# A name's ABI versions are exported as name, name_v2, name_v3... in ascending order, and a
# per-thread flavour belongs to the newest ABI version that is not newer than itself.
match($0, /PFN_cu[A-Za-z0-9]+_v[0-9]+(_pt[sd][sz])?\)/) {
    split(substr($0, RSTART + 4, RLENGTH - 5), part, "_")
    if ((part[1], part[2], part[3]) in seen)
        next
    seen[part[1], part[2], part[3]] = 1
    rows++
    name[rows] = part[1]
    version[rows] = substr(part[2], 2) + 0
    flavour[rows] = part[3]
}

END {
    for (row = 1; row <= rows; row++) {
        rank = 0
        for (other = 1; other <= rows; other++)
            rank += name[other] == name[row] && !flavour[other] && version[other] <= version[row]
        symbol = name[row] (rank > 1 ? "_v" rank : "")
        if (flavour[row])
            printf "PER_THREAD(%s, %d, %s_%s, %s)\n", name[row], version[row], symbol, flavour[row], symbol
        else
            printf "ENTRY(%s, %d, %s)\n", name[row], version[row], symbol
    }
}
