# An event belongs to the process that has changed the file, and not to the one that watches it.
# There is one for each watch that is told. An event on the watched file itself has no name, and lists it as unreadable.
apiVersion: gadget.kinvolk.io/v1alpha1
kind: CustomGadget
metadata:
  name: fsnotify
spec:
  summary: What inotify and fanotify report to those who watch files, and who has caused it.
  probes:
    - name: inotify
      function: inotify_handle_inode_event
      fields:
        name: {from: name, help: The file's name in the watched folder}
        watch: {from: inode_mark.(inotify_inode_mark).wd, help: The descriptor of an inotify watch}
        events:
          from: mask
          as: flags
          help: What has happened
          values: &events
            ACCESS: 0x1
            MODIFY: 0x2
            ATTRIB: 0x4
            CLOSE_WRITE: 0x8
            CLOSE_NOWRITE: 0x10
            OPEN: 0x20
            MOVED_FROM: 0x40
            MOVED_TO: 0x80
            CREATE: 0x100
            DELETE: 0x200
            DELETE_SELF: 0x400
            MOVE_SELF: 0x800
            OPEN_EXEC: 0x1000
            UNMOUNT: 0x2000
            Q_OVERFLOW: 0x4000
            IGNORED: 0x8000
            OPEN_PERM: 0x10000
            ACCESS_PERM: 0x20000
            OPEN_EXEC_PERM: 0x40000
            ON_CHILD: 0x8000000
            ISDIR: 0x40000000
    - name: fanotify
      function: fanotify_handle_event
      optional: true
      fields:
        name: file_name
        events: {from: mask, as: flags, values: *events}
