# Runs a task with the parameters on stdin, which powershell.go has encoded, as named arguments.
param([string]$Program)

function Read-Value([string]$Line) {
    $rest = $Line.Substring(1)
    switch -CaseSensitive ($Line.Substring(0, 1)) {
        's' { return [Text.Encoding]::UTF8.GetString([Convert]::FromBase64String($rest)) }
        'i' { return [long]$rest }
        'd' { return [double]$rest }
        't' { return $true }
        'f' { return $false }
        'n' { return $null }
        '[' {
            $items = New-Object Collections.ArrayList
            while (($next = [Console]::In.ReadLine()) -ne ']') { [void]$items.Add((Read-Value $next)) }
            return , $items.ToArray()
        }
        '{' {
            $hash = @{}
            while (($next = [Console]::In.ReadLine()) -ne '}') {
                $key = Read-Value $next
                $hash[$key] = Read-Value ([Console]::In.ReadLine())
            }
            return $hash
        }
    }
}

try { [Console]::OutputEncoding = New-Object Text.UTF8Encoding $false } catch { }
try {
    $private:given = Read-Value ([Console]::In.ReadLine())
    $private:declared = @((Get-Command $Program -ErrorAction Stop).Parameters.psbase.Keys)
    if ($given.ContainsKey('_noop') -and $declared -notcontains '_noop') {
        throw 'The script has no parameter $_noop, so it was not run.'
    }
    $private:named = @{}
    foreach ($private:entry in $given.GetEnumerator()) {
        if ($declared -contains $entry.Key) { $named[$entry.Key] = $entry.Value }
    }
    $global:LASTEXITCODE = 0
    & $Program @named
    exit $LASTEXITCODE
} catch {
    [Console]::Error.WriteLine($_.Exception.Message)
    exit 1
}
