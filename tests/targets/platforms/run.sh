#!/bin/sh
# The first process of a test system. Records each part that is named, and leaves the results in /out.
export PATH=/bin DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
/bin/busybox --install -s /bin
mount -t proc proc /proc
if [ "$EMULATED" ]; then
    mount -t devtmpfs dev /dev
    mount -t sysfs sys /sys
fi
cd /out || exit

fold() { flarewalk export "$1.flare" --format folded --metric "$2" >"${3:-$1.$2}" 2>/dev/null; }

launch() {
    name=$1
    shift
    echo | flarewalk record -o "$name.flare" "$@" >/dev/null 2>"$name.log"
    echo $? >"$name.exit"
}

# The program says a line when it is ready, and one after the work that each line of input asks for.
attach() {
    name=$1
    shift
    mkfifo in said told
    KEEP_MEMORY=1 "$@" <in >said &
    program=$!
    exec 3>in 4<said
    read -r _ <&4 || return
    $attach_from /bin/flarewalk record -o "/out/$name.flare" --rate 250 -p $program 2>told 3>&- &
    recorder=$!
    exec 5<told
    while read -r line <&5 && echo "$line" >>"$name.log" && [ "${line#flarewalk: recording}" = "$line" ]; do :; done
    echo >&3
    read -r _ <&4
    kill $recorder
    cat <&5 >>"$name.log"
    wait $recorder
    # It must work as well after the detach.
    echo short >&3
    exec 3>&-
    wait $program
    echo $? >"$name.exit"
    rm in said told
    flarewalk report "$name.flare" --view memory --json >"$name.memory"
}

fold_all() {
    fold "$1" cpu
    fold "$1" wall
    case $1 in dotnet-*) fold "$1" exceptions && fold "$1" alloc ;; esac
}

# Attaches each way between this system, which has musl alone, and the one in /glibc.
across() {
    for folder in dev dotnet out proc; do mkdir -p /glibc/$folder && mount --rbind /$folder /glibc/$folder; done
    cp /test/Work.* /glibc/test
    ln -sf library-musl /test/libwork.so
    ln -sf library-glibc /glibc/test/libwork.so
    in_glibc="unshare -m chroot /glibc"
    attach_from=$in_glibc
    attach "$1.to-musl" env LD_LIBRARY_PATH=/dotnet/lib /dotnet/dotnet /test/Work.dll
    attach_from=
    attach "$1.to-glibc" $in_glibc /dotnet/dotnet /test/Work.dll
    fold_all "$1.to-musl"
    fold_all "$1.to-glibc"
}

for part; do
    echo "Recording $part"
    unset LD_LIBRARY_PATH
    [ "$part" = dotnet-across ] && { across "$part"; continue; }
    c_library=${part#*-}
    [ "$part" = dotnet-musl ] && export LD_LIBRARY_PATH=/dotnet/lib
    set -- "/test/$part"
    [ -e "$1" ] || set -- /dotnet/dotnet /test/Work.dll
    ln -sf "library-$c_library" /test/libwork.so
    ln -sf "late-$c_library" /test/liblate.so
    launch "$part.launched" --rate 250 -- "$@"
    attach "$part.attached" "$@"
    fold_all "$part.launched"
    fold_all "$part.attached"
    launch "$part.malloc" --native-alloc -- "$@" short
    fold "$part.malloc" native_alloc "$part.malloc"
    case $part in
    dotnet-*)
        launch "$part.calls" --calls 'Work.Fail*' --calls 'Work.Mix*' -- "$@" short
        fold "$part.calls" calls "$part.calls"
        launch "$part.live" --live --heap -- "$@" short
        fold "$part.live" live "$part.live"
        flarewalk report "$part.live.flare" --view heap >"$part.heap"
        late="env LD_PRELOAD=/test/liblate.so"
        launch "$part.late" --engine safepoint -- $late "$@" late
        $late "$@" late collecting >/dev/null
        echo $? >"$part.late.alone"
        ;;
    *)
        echo | flarewalk order -o "$part.order" -- "/test/instrumented-$c_library" short >/dev/null 2>"$part.order.log"
        launch "$part.static" --rate 250 -- "/test/static-$c_library"
        fold_all "$part.static"
        ;;
    esac
done

if [ "$EMULATED" ]; then
    tar -cz . | base64 | sed 's/^/out /'
    poweroff -f
fi
